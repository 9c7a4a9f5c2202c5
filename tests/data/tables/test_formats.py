"""Workbooks, Parquet, ARFF, OpenML and files of arrays."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.utils import Bunch

from relae_jax.data.loading import load_data, load_like

X = np.random.default_rng(0).random((6, 4)).astype(np.float32)
Y = np.array([0, 1, 2] * 2)


@pytest.fixture
def workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    pytest.importorskip("python_calamine")

    def save(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.XLSX")
        return tmp_path / "book.XLSX"

    return save


def as_text(rows, marks):
    return [
        [f" {c:,} ".translate(str.maketrans(",.", marks)) if type(c) is not str else c for c in r]
        for r in rows
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: [["Survey"], [], *rows],
        lambda rows: [["Exported:", "2024-02-24"], ["Rows:", 12], *rows],
        lambda rows: [[], *([None, *row] for row in rows)],
        lambda rows: [["Who", None, "Measures"], *rows],
        lambda rows: [*rows[:4], [], *rows[4:], ["Total", None, 1, 2, 3]],
        lambda rows: as_text(rows, ",."),
        lambda rows: as_text(rows[:5], ".,") + rows[5:],
    ],
)
def test_workbooks_as_people_save_them(change, people, people_x, workbook):
    rows = [list(people), *people.to_numpy().tolist()]
    data = load_data(workbook(Notes=[["Read me"], ["The data is on the next sheet"]], Data=change(rows)))
    np.testing.assert_allclose(data.x, people_x)
    assert [column.name for column in data.columns] == ["city", "height", "income", "visits"]
    assert (data.y.tolist(), data.ids["id"].tolist()) == (people.label.tolist(), people.id.tolist())


def test_labels_and_groups_on_other_sheets(workbook, refused):
    path = workbook(
        Data=[["a", "b"], [0.5, 1], [1.5, 2]],
        Answer=[["ill"], [1], [0]],
        Who=[["site", "age"], [7, 30], [7, 31]],
        Short=[["ill"], [1]],
    )
    data = load_data(path, "answer", group="Who!site")
    assert (data.x.shape, data.y.tolist(), data.groups.tolist()) == ((2, 2), [1, 0], ["7", "7"])
    assert (
        load_data(path, sheet=2).x.tolist() == load_data(path, sheet="who").x.tolist() == [[7, 30], [7, 31]]
    )
    refused(lambda: load_data(path, "Short"), "1 row", "has 2")
    refused(lambda: load_data(path, "Answr"), "did you mean 'Answer'")
    refused(lambda: load_data(workbook(Data=[["a", "b"], [1, 2], [3, "oops"], [5, 6]])), "row 3", "'oops'")


def test_parquet(tmp_path, people, people_x, refused):
    pytest.importorskip("pyarrow")
    path = tmp_path / "data.parquet"
    people.astype({"city": "category"}).set_index("id").to_parquet(path)
    data = load_data(path)
    np.testing.assert_allclose(data.x, people_x)
    assert data.ids["id"].tolist() == people.id.tolist()
    pd.DataFrame(X).add_prefix("c").to_parquet(path)
    assert load_data(path).x.dtype == np.float32
    pd.DataFrame({"a": ["1.5", "oops", "2.5"], "b": 1}).to_parquet(path)
    refused(lambda: load_data(path), "row 2", "'oops'")
    pd.DataFrame({"vector": list(X)}).to_parquet(path)
    np.testing.assert_array_equal(load_data(path).x, X)


@pytest.mark.parametrize(
    ("ending", "module", "extra"),
    [("parquet", "pyarrow", "parquet"), ("xlsx", "python_calamine", "excel"), ("h5ad", "anndata", "h5ad")],
)
def test_a_missing_extra_gives_the_install_command(ending, module, extra, monkeypatch, write, refused):
    monkeypatch.setitem(sys.modules, module, None)
    refused(lambda: load_data(write("content", f"x.{ending}")), f'pip install ".[{extra}]"')


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "h5ad", "npy", "npz", "mat", "arff"])
def test_a_damaged_file(ending, write, refused):
    refused(lambda: load_data(write("this is not what its ending says", f"x.{ending}")), f"x.{ending}")


def test_arff(write):
    header = "@relation r\n@attribute size {1,2}\n@attribute 'the mass' real\n"
    dated = "@attribute seen date yyyy-MM-dd\n@attribute ill {no,'not sure'}\n@data\n"
    data = load_data(write(header + dated + "?,1.5,2024-01-31,no\n2,?,2024-02-01,'not sure'\n", "x.arff"))
    np.testing.assert_array_equal(data.x, [[np.nan, 1.5], [0, np.nan]])
    assert (data.y.tolist(), data.columns[0].categories, list(data.ids)) == (
        ["no", "not sure"],
        ("2",),
        ["seen"],
    )
    assert load_data(write(header + "@data\n{1 2.5}\n{0 2}\n", "sparse.arff")).x.tolist() == [
        [0, 2.5],
        [1, 0],
    ]


def test_openml(monkeypatch, people, people_x, refused):
    asked = []

    def fetch(as_frame, **which):
        asked.append(which)
        if which.get("name") == "absent":
            raise ValueError("No active dataset absent found.")
        return Bunch(frame=people.rename(columns={"label": "ill"}), target_names=["ill"])

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    for name in ("openml:people", "OpenML:people:2", "openml:61"):
        data = load_data(name)
        np.testing.assert_allclose(data.x, people_x)
        assert data.y.tolist() == people.label.tolist()
    assert asked == [
        {"name": "people", "version": "active"},
        {"name": "people", "version": 2},
        {"data_id": 61},
    ]
    refused(lambda: load_data("openml:absent"), "No active dataset")


@pytest.mark.parametrize("label", [None, -1, 3])
def test_npy_is_mapped_and_never_copied_whole(label, tmp_path):
    x = np.ones((100_000, 128), np.float32)
    x[:, 5] = np.arange(len(x))
    np.save(tmp_path / "x.npy", x)
    tracemalloc.start()
    data = load_data(tmp_path / "x.npy", label)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(data.x, np.memmap) and data.x.dtype == np.float32
    assert peak < x.nbytes / 3
    np.testing.assert_array_equal(data.x[-2:], x[-2:] if label is None else np.delete(x[-2:], label, axis=1))


def test_npy_images_and_labels(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (6, 3, 8, 8), np.uint8)
    np.save(tmp_path / "x.npy", images)
    np.save(tmp_path / "y.npy", np.eye(3)[Y])
    data = load_data(tmp_path / "x.npy", labels=tmp_path / "y.npy")
    assert data.is_images and data.x.dtype == np.uint8 and data.y.tolist() == Y.tolist()
    np.testing.assert_array_equal(data.x, images.transpose(0, 2, 3, 1))


def test_an_array_with_its_label_can_be_encoded_again(tmp_path):
    np.save(tmp_path / "x.npy", np.column_stack([Y, X]))
    data = load_data(tmp_path / "x.npy", 0, test=tmp_path / "x.npy")
    assert data.y.tolist() == data.test.y.tolist() == Y.tolist()
    np.testing.assert_array_equal(load_like(tmp_path / "x.npy", data.columns, (4,)).x, X)


def test_bad_arrays(tmp_path, refused):
    path = tmp_path / "x.npy"
    np.save(path, X)
    path.write_bytes(path.read_bytes()[:-8])
    refused(lambda: load_data(path), "x.npy", "truncated")
    np.save(path, np.array([{}, {}]))
    refused(lambda: load_data(path), "pickles are never read")
    np.savez(tmp_path / "x.npz", x=X, y=np.array([{}] * 6))
    refused(lambda: load_data(tmp_path / "x.npz"), "'y'", "pickles are never read")
    infinite = np.where(np.arange(6)[:, None] == 4, np.inf, X)
    refused(lambda: load_data(infinite), "infinite", "row 4")
    refused(lambda: load_data(scipy.sparse.csr_array(infinite)), "infinite", "row 4")
    refused(lambda: load_data(X[0]), "shape (4,)")
    refused(lambda: load_data(X[:0]), "no data")
    refused(lambda: load_data(X * 1j), "complex")
    refused(lambda: load_data(X, labels=Y[:5]), "5 rows", "has 6")


@pytest.mark.parametrize("keys", ["x y", "X Y", "data target", "arr_0 arr_1", "counts labels"])
def test_npz(keys, tmp_path):
    np.savez(tmp_path / "x.npz", **dict(zip(keys.split(), (X, Y), strict=True)))
    data = load_data(tmp_path / "x.npz")
    assert (data.x.tolist(), data.y.tolist(), data.test) == (X.tolist(), Y.tolist(), None)


@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_test y_test",
        "trainX trainY testX testY",
        "train_images train_labels test_images test_labels",
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_npz_with_a_test_split(keys, named, tmp_path):
    np.savez(tmp_path / "x.npz", **dict(zip(keys.split(), (X, Y[:, None], X[:2], Y[1:3, None]), strict=True)))
    data = load_data(tmp_path / "x.npz", keys.split()[1] if named else None)
    assert (data.y.tolist(), data.test.x.tolist(), data.test.y.tolist()) == (
        Y.tolist(),
        X[:2].tolist(),
        [1, 2],
    )


def test_npz_with_other_names(tmp_path, refused):
    np.savez(tmp_path / "x.npz", spectra=X, kind=Y, site=list("uuuvvv"))
    refused(lambda: load_data(tmp_path / "x.npz"), "spectra, kind, site", "--key")
    data = load_data(tmp_path / "x.npz", "kind", key="spectra", group="site")
    assert (data.y.tolist(), data.groups.tolist()) == (Y.tolist(), list("uuuvvv"))


def test_sparse_npz_stays_sparse(tmp_path):
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csc_matrix(np.column_stack([X, Y])))
    data = load_data(tmp_path / "x.npz", -1)
    assert (data.x.format, data.x.toarray().tolist(), data.y.tolist()) == ("csr", X.tolist(), Y.tolist())


@pytest.mark.parametrize("variables", [{"X": X, "Y": Y}, {"fea": X.T, "gnd": Y[:, None]}])
def test_mat(variables, tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", variables)
    data = load_data(tmp_path / "x.mat")
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


def test_mat_with_a_cell_array_of_labels(tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"X": X, "y": np.array(["cat", "horse"] * 3, dtype=object)})
    assert load_data(tmp_path / "x.mat").y.tolist() == ["cat", "horse"] * 3


def test_h5ad(tmp_path, refused):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"type": list("ttbbnn"), "donor": [1, 2] * 3}, index=[f"c{i}" for i in range(6)])
    cells = anndata.AnnData(
        scipy.sparse.csr_matrix(X), obs, pd.DataFrame(index=list("wxyz")), layers={"twice": 2 * X}
    )
    cells.write_h5ad(tmp_path / "x.h5ad")
    cells[:, ::-1].copy().write_h5ad(tmp_path / "reversed.h5ad")
    data = load_data(tmp_path / "x.h5ad", "type", group="donor")
    assert (data.x.format, data.y.tolist(), len(set(data.groups))) == ("csr", list("ttbbnn"), 2)
    np.testing.assert_array_equal(load_data(tmp_path / "x.h5ad", key="twice").x, 2 * X)
    new = load_like(tmp_path / "reversed.h5ad", data.columns, (4,))
    assert (new.x.toarray().tolist(), new.ids["cell"].tolist()) == (X.tolist(), list(obs.index))
    refused(lambda: load_data(tmp_path / "x.h5ad", "typ"), "did you mean 'type'")
