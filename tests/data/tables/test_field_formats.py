"""libsvm, Matrix Market, 10x, HDF5, word vectors, columns of vectors, and tables on their side."""

import bz2
import gzip
import json

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from relae_jax.data.loading import load_data, load_like

X = np.random.default_rng(0).normal(size=(30, 8)).round(4)
COUNTS = np.random.default_rng(0).poisson(0.7, (30, 8))
Y = np.arange(30) % 3
GENES, CELLS = [f"G{i}" for i in range(8)], [f"C{i}-1" for i in range(30)]


def dense(data):
    return data.x.toarray() if scipy.sparse.issparse(data.x) else data.x


def assert_counts(data):
    assert (dense(data).tolist(), [column.name for column in data.columns]) == (COUNTS.tolist(), GENES)
    assert next(iter(data.ids.values())).tolist() == CELLS


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("name", ["a9a", "x.txt", "x.csv", "x.t.bz2"])
def test_libsvm(name, zero_based, tmp_path):
    def save(x, name):
        with (bz2.open if name.endswith("bz2") else open)(tmp_path / name, "wb") as file:
            dump_svmlight_file(x, Y, file, zero_based=zero_based, comment="made: today")
        return tmp_path / name

    inner = X * [0, 1, 1, 1, 1, 1, 0, 0]  # this file shows neither where counting starts nor the width
    data = load_data(save(X, name), test=save(inner, "test"))
    assert data.x.format == "csr" and data.y.tolist() == data.test.y.tolist() == Y.tolist()
    np.testing.assert_allclose(np.r_[dense(data), dense(data.test)], np.r_[X, inner])


def test_libsvm_queries_and_faults(write, refused):
    lines = [f"{i % 2} qid:{i // 2} 1:{i}.5 3:2\n" for i in range(12)]
    assert len(set(load_data(write("".join(lines))).groups)) == 6
    assert load_data(write("1 12:30\n2 13:45\n1 13:45\n"), "none").x.shape == (3, 2)
    refused(lambda: load_data(write("1,2 1:0.5 2:1\n")), "several labels")
    refused(lambda: load_data(write("1 2:0.5 1:1\n")), "sorted")


@pytest.mark.parametrize("matrix", [X, scipy.sparse.coo_array(X)])
def test_matrix_market(matrix, tmp_path):
    scipy.io.mmwrite(tmp_path / "x.mtx", matrix)
    np.testing.assert_allclose(dense(load_data(tmp_path / "x.mtx")), X)
    np.testing.assert_allclose(dense(load_data(tmp_path / "x.mtx", transpose=True)), X.T)


@pytest.mark.parametrize(("form", "genes"), [("{}.gz", "features"), ("{}", "genes"), ("GSM1_{}.gz", "genes")])
def test_10x_folder(form, genes, tmp_path, write, refused):
    def save(name, content):
        return write(gzip.compress(content) if form.endswith("gz") else content, form.format(name))

    scipy.io.mmwrite(tmp_path / "plain.mtx", scipy.sparse.coo_array(COUNTS.T))
    matrix = save("matrix.mtx", (tmp_path / "plain.mtx").read_bytes())
    save(f"{genes}.tsv", "".join(f"E{gene}\t{gene}\n" for gene in GENES).encode())
    refused(lambda: load_data(tmp_path), "0 barcodes")
    save("barcodes.tsv", "\n".join(CELLS).encode())
    assert_counts(load_data(matrix))
    assert_counts(data := load_data(tmp_path, labels=pd.Series(Y, CELLS)[::-1]))
    assert data.y.tolist() == Y.tolist()


@pytest.mark.parametrize(("group", "genes"), [("matrix", "features/name"), ("GRCh38", "gene_names")])
def test_10x_hdf5(group, genes, tmp_path):
    x = scipy.sparse.csc_array(COUNTS.T)
    parts = {name: getattr(x, name) for name in ("data", "indices", "indptr", "shape")}
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for name, values in (parts | {"barcodes": np.array(CELLS, "S"), genes: np.array(GENES, "S")}).items():
            file[f"{group}/{name}"] = values
    assert_counts(load_data(tmp_path / "x.h5"))


def test_plain_hdf5(tmp_path, refused):
    def save(**arrays):
        with h5py.File(tmp_path / "x.hdf5", "w") as file:
            file.update(arrays)
        return tmp_path / "x.hdf5"

    data = load_data(save(**{"run/data": X, "run/labels": ["é", "b"] * 15, "version": 3}))
    assert (data.x.tolist(), data.y[:2].tolist()) == (X.tolist(), ["é", "b"])
    data = load_data(save(**{"train/x": X, "train/y": Y, "test/x": X[:3], "test/y": Y[:3]}))
    assert data.test.y.tolist() == [0, 1, 2]
    refused(lambda: load_data(save(**{"a/X": X, "b/X": -X})), "a/X, b/X", "--key")
    assert load_data(tmp_path / "x.hdf5", key="b/X").x.tolist() == (-X).tolist()


def test_anndata_in_memory():
    obs = pd.DataFrame({"type": Y, "donor": np.arange(30) // 5}, CELLS)
    cells = pytest.importorskip("anndata").AnnData(COUNTS, obs, pd.DataFrame(index=GENES))
    assert_counts(data := load_data(cells, "type"))
    assert (data.y.tolist(), len(set(data.groups))) == (Y.tolist(), 6)
    assert_counts(load_like(cells[:, ::-1], data.columns, (8,)))


@pytest.mark.parametrize(("first", "end"), [("", "\n"), ("30 8\n", " \n")])
def test_word_vectors(first, end, write, refused):
    words = [",", "the", ".", "of", '"', "NA", "#", "'s", "1990", "a", '"so', "null", "x;y", "007", "é"]
    words += [*(f"w{i}" for i in range(12)), "'", '"then', "total"]
    lines = [f"{word} {' '.join(map(str, row))}{end}" for word, row in zip(words, X, strict=True)]
    data = load_data(write(first + "".join(lines), "v.vec"))
    assert (data.x.tolist(), data.ids["column 0"].tolist()) == (X.tolist(), words)
    if first:
        refused(lambda: load_data(write(first + "".join(lines[:-1]))), "promises 30", "29")


@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize("place", [0, 4, 8])
def test_a_stray_quotation_mark_swallows_no_rows(delimiter, place, write):
    frame, words = pd.DataFrame(X.astype(str), columns=GENES), [f"w{i}" for i in range(30)]
    words[3], words[20] = '"so', 'then"'
    frame.insert(place, "id", words)
    data = load_data(write("\n".join(map(delimiter.join, [frame.columns, *frame.to_numpy()]))))
    assert (data.x.tolist(), data.ids["id"].tolist()) == (X.tolist(), words)
    frame["id"] = frame["id"].replace('"so', f"two\nlines{delimiter} quoted")
    assert load_data(write(frame.to_csv(sep=delimiter, index=False))).x.tolist() == X.tolist()


@pytest.mark.parametrize("width", [8, 400])
@pytest.mark.parametrize(
    "cell",
    [
        list,
        tuple,
        np.array,
        lambda row: list(np.array(row)),
        lambda row: " ".join(map(str, row)),
        lambda row: json.dumps(row, separators=",:"),
    ],
)
def test_a_column_of_vectors(cell, width, tmp_path, write):
    x = np.tile(X, width // 8)
    frame = pd.DataFrame({"id": CELLS, "embedding": list(map(cell, x.tolist())), "label": Y})
    frame.to_parquet(tmp_path / "x.parquet")
    for source in (frame, tmp_path / "x.parquet", write(frame.to_csv(index=False))):
        data = load_data(source)
        assert (data.x.tolist(), data.y.tolist(), data.ids["id"].tolist()) == (x.tolist(), Y.tolist(), CELLS)


def test_faulty_vectors(write, refused):
    refused(lambda: load_data(pd.DataFrame({"v": [[1, 2], [1, 2, 3]]})), "'v'", "as many")
    refused(lambda: load_data(write(pd.DataFrame({"v": list(np.ones((3, 2000)))}).to_csv())), "'v'", "...")
    assert np.isnan(load_data(pd.DataFrame({"v": [[1, 2], None]})).x[1]).all()


@pytest.mark.parametrize(
    "save",
    [
        lambda f: f.to_csv(),
        lambda f: f.to_csv(sep="\t", index_label=False),
        lambda f: (
            "#1.2\n8\t30\n"
            + f.set_index(f.index.str.lower(), append=True).to_csv(sep="\t", index_label=["Name", "About"])
        ),
    ],
)
def test_transpose(save, write):
    frame = pd.DataFrame(COUNTS.T, GENES, CELLS)
    assert_counts(load_data(write(save(frame)), "none", transpose=True))
    assert_counts(load_data(frame, "none", transpose=True))


@pytest.mark.parametrize("width", [2, 8])
@pytest.mark.parametrize(
    "above",
    [
        "Gain:,2.5\nOperator:,Ada\n",
        "30\n",
        "# a comment, with a comma\n" * 120,
        "[Header]\nRun=7\n\n[Data]\n",
        '!Series_title,"A study"\n!table_begin\n',
    ],
    ids=lambda above: above[:5],
)
def test_metadata_above_a_table_is_never_data(above, width, write):
    data = load_data(write(above + pd.DataFrame(X, columns=GENES).iloc[:, :width].to_csv(index=False)))
    assert (data.x.tolist(), data.columns[0].name) == (X[:, :width].tolist(), "G0")


@pytest.mark.parametrize("second", [GENES, range(8)])
@pytest.mark.parametrize("index", [pd.Index(CELLS, name="cell"), pd.RangeIndex(30, name="n"), None])
def test_pandas_header_of_two_levels(index, second, write):
    frame = pd.DataFrame(X, index, pd.MultiIndex.from_arrays([list("aaaabbbb"), second]))
    assert load_data(write(frame.to_csv())).x.tolist() == X.tolist()


def test_sparse_rows_at_the_ends_are_rows(write):
    assert len(load_data(write("name,a,b\nAda Lee,,\nBo Wu,1,2\nCy Young,3,4\nDi Ross,,\n"))) == 4
    path = write("a,b,c\nnd,nd,nd\n1,2,3\n4,nd,6\n1,5,2\n7,8,9\n")
    assert len(load_data(path, missing="nd")) == 5
    with pytest.raises(ValueError, match="row 2"):
        load_data(path)
