"""Labels in a second file go to the rows that they belong to."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from relae_jax.data.loading import load_data

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(40, 2)).round(3), columns=["a", "b"])
Y = pd.DataFrame({"kind": RANDOM.integers(0, 3, 40)})
IDS = {
    "text": [f"S{i}" for i in range(40)],
    "counter": range(40),
    "shuffled counter": RANDOM.permutation(40),
    "numbers": RANDOM.choice(10**6, 40, replace=False),
}


@pytest.mark.parametrize("kept", [40, 25])
@pytest.mark.parametrize("names", [(None, None), ("sample", "tube"), ("id", None), (None, "patient_id")])
@pytest.mark.parametrize("ids", IDS)
def test_rows_are_joined_on_the_values_of_their_ids(ids, names, kept, write):
    x, y = (frame.set_axis(pd.Index(IDS[ids], name=name)) for frame, name in zip((X, Y), names, strict=True))
    y = y.sample(kept, random_state=1)
    data = load_data(write(x.to_csv()), labels=write(y.to_csv(), "y.csv"))
    assert data.labelled.tolist() == x.index.isin(y.index).tolist() and data.x.shape == (40, 2)
    assert data.y[data.labelled].tolist() == Y.kind[data.labelled].tolist()
    assert any("by ID" in note for note in data.notes)


@pytest.mark.parametrize("ids", ["text", "numbers"])
def test_real_ids_outrank_a_fresh_index(ids, write, refused):
    path = write(X.assign(tube=IDS[ids]).to_csv())
    y = Y.assign(vial=IDS[ids]).sample(frac=1, random_state=1, ignore_index=True)
    assert load_data(path, labels=write(y.to_csv(), "y.csv")).y.tolist() == Y.kind.tolist()
    y.loc[0, "vial"] *= 2
    refused(lambda: load_data(path, labels=write(y.to_csv(), "y.csv")), "IDs differ", str(y.vial[0]))


def test_a_counter_on_one_side_pairs_by_order(write):
    for x in (X.set_axis(IDS["text"]), X.set_axis(range(1, 41)), X.set_axis(range(0, 80, 2))):
        data = load_data(write(x.to_csv()), labels=write(Y.to_csv(), "y.csv"))
        assert data.y.tolist() == Y.kind.tolist() and any("by order" in note for note in data.notes)


def test_a_shuffled_series_beside_a_plain_frame_is_ambiguous(refused):
    refused(lambda: load_data(X, labels=Y.kind[::-1]), "index")
    assert load_data(X, labels=Y.kind.set_axis(range(100, 140))).y.tolist() == Y.kind.tolist()


def test_ids_with_nothing_in_common(write, refused):
    path, labels = write(X.set_axis(IDS["text"]).to_csv()), write(Y.add_prefix("T", axis=0).to_csv(), "y.csv")
    refused(lambda: load_data(path, labels=labels), "IDs differ", "--ids")
    assert load_data(path, labels=labels, ids=(), drop=0).y.tolist() == Y.kind.tolist()


def test_ids_spelt_another_way_or_repeated(write, refused):
    path = write("id,a\n007,0.5\nab,1.5\n007,2.5\n")
    assert load_data(path, labels=write("no,k\nAB,x\n7,y\nzz,x\n7,y\n", "y.csv")).y.tolist() == list("yxy")
    refused(lambda: load_data(path, labels=write("id,k\nab,x\n007,y\nab,y\n", "y.csv")), "differ", "ab")


def test_a_series_a_sheet_and_a_test_file_are_joined_too(tmp_path, write):
    x, y = X.set_axis(IDS["text"]), Y.set_axis(IDS["text"])[::-1]
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        x.to_excel(book, sheet_name="Data")
        y.to_excel(book, sheet_name="Answers")
    path, labels = write(x.to_csv()), write(y.to_csv(), "y.csv")
    for data in (
        load_data(x, labels=y.kind),
        load_data(x.set_axis([0, 1], axis=1), labels=y.kind.rename(None)),
        load_data(tmp_path / "book.xlsx", "Answers"),
        load_data(path, labels=labels, test=path, test_labels=labels).test,
    ):
        assert data.y.tolist() == Y.kind.tolist()


@pytest.mark.parametrize("form", ["{}.png", "{}", "photos/{}.png"])
def test_pictures_are_joined_by_file_name(form, tmp_path, write):
    (tmp_path / "p").mkdir()
    for number in range(6):
        Image.new("L", (2, 2), number).save(tmp_path / f"p/{number}.png")
    lines = [f"{form.format(number)},{'abc'[number % 3]}\n" for number in (4, 1, 0, 5, 3, 2)]
    data = load_data(tmp_path / "p", labels=write("image,kind\n" + "".join(lines), "y.csv"))
    assert data.y.tolist() == list("abcabc")
