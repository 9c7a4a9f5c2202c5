"""Public data sets, as their authors published them."""

import numpy as np
import pytest

from relae_jax.data.loading import load_data

MADELON = {
    "labels": "uci/madelon/madelon_train.labels",
    "test": "uci/madelon/madelon_valid.data",
    "test_labels": "uci/madelon/madelon_valid.labels",
}
# path: options, shape, number of classes
SETS = {
    "uci/iris/iris.data": ({}, (150, 4), 3),
    "uci/hepatitis/hepatitis.data": ({"label": 0}, (155, 19), 2),
    "uci/dermatology/dermatology.data": ({"label": -1}, (366, 34), 6),
    "uci/primary_tumor/primary-tumor.arff": ({}, (339, 17), 21),
    "uci/arrhythmia/arrhythmia.data": ({"label": -1}, (452, 279), 13),
    "uci/madelon/madelon_train.data.gz": (MADELON, (2000, 500), 2),
    "uci/secom/secom.data.gz": ({"labels": "uci/secom/secom_labels.data"}, (1567, 590), 2),
    "uci/isolet/isolet1+2+3+4.data.gz": (
        {"label": -1, "test": "uci/isolet/isolet5.data.gz"},
        (6238, 617),
        26,
    ),
    "uci/cnae9/cnae-9.arff.gz": ({}, (1080, 856), 9),
    "uci/musk1/clean1.data": ({"label": -1}, (476, 166), 2),
    "uci/semeion/semeion.data": ({"label": "256:266"}, (1593, 256), 10),
    "uci/ionosphere/ionosphere.data": ({}, (351, 34), 2),
    "uci/sonar/sonar.all-data": ({}, (208, 60), 2),
    "uci/glass/glass.data": ({"label": -1}, (214, 9), 6),
    "uci/lsvt/LSVT_voice_rehabilitation.xlsx": ({"label": "Binary response"}, (126, 310), 2),
    "other/pbmc68k_reduced.h5ad": ({"label": "bulk_labels"}, (700, 765), 10),
    "other/winequality-red.csv": ({"label": "quality"}, (1599, 11), 6),
}


@pytest.fixture
def load(data_dir, monkeypatch):
    monkeypatch.chdir(data_dir)
    return lambda path, **more: load_data(path, **SETS[path][0], **more)


@pytest.mark.parametrize("path", SETS)
def test_shape_and_classes(path, load):
    options, shape, classes = SETS[path]
    data = load(path)
    assert (data.x.shape, len(np.unique(data.y)), data.task) == (shape, classes, "classification")
    assert "tumor" in path or all(column.categories is None for column in data.columns)
    if "test" in options:
        assert data.test.x.shape == ({2000: 600, 6238: 1559}[shape[0]], shape[1])
        assert set(data.test.y) == set(data.y)


def test_secom_keeps_its_first_row(load):
    data = load("uci/secom/secom.data.gz")
    assert data.x[0, 0] == 3030.93
    assert np.mean(data.y == -1) == pytest.approx(0.934, abs=5e-4)


def test_glass_loses_its_row_number_and_says_so(load):
    data = load("uci/glass/glass.data")
    assert data.x[0, 0] == 1.52101
    assert "left out as IDs or dates (--ids): column 0" in data.notes


def test_musk_groups_by_molecule(load):
    data = load("uci/musk1/clean1.data", group=0)
    assert (data.x.shape, len(set(data.groups)), data.groups[0]) == ((476, 166), 92, "MUSK-188")


def test_primary_tumor_has_missing_cells_and_rare_classes(load):
    data = load("uci/primary_tumor/primary-tumor.arff")
    assert np.isnan(data.x).sum() == 225
    assert not any("?" in column.categories for column in data.columns)
    assert all(name in data.notes[-1].partition("rare")[2] for name in ("duoden", "testis", "vagina"))


@pytest.mark.parametrize(
    "change", [lambda text: text.replace(".", ","), lambda text: "Red wine, 2009\n" + text]
)
def test_wine_saved_another_way(change, load, data_dir, write):
    clean = load("other/winequality-red.csv")
    data = load_data(write(change((data_dir / "other/winequality-red.csv").read_text())), "quality")
    np.testing.assert_array_equal(data.x, clean.x)
    assert data.columns == clean.columns


def test_two_header_rows(data_dir):
    path = data_dir / "other/Residential-Building-Data-Set.xlsx"
    assert load_data(path).x.shape == (372, 109)
    data = load_data(path, "-2:")
    assert (data.x.shape, data.y[0].tolist(), data.task) == ((372, 107), [2200, 410], "regression")
    assert len({column.name for column in data.columns if column.categories is None}) == 107
