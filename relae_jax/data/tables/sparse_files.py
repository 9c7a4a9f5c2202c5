"""Sparse matrices as text: libsvm, Matrix Market, and the folders that 10x Genomics' Cell Ranger writes."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

from relae_jax.data.arrays import Arrays, array_table, as_array
from relae_jax.data.dataset import Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.tables.table import distinct_names, listed
from relae_jax.data.tables.text import open_bytes
from relae_jax.errors import InputError, check_limit

MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?")
LIBSVM_LINE = re.compile(rb"\s*[-+\d.eE,]+(\s+qid:\d+)?(\s+(0|[1-9]\d*):[-+\w.]+)*\s*")


def read_if_sparse(path: Path) -> Arrays | None:
    """A Matrix Market or libsvm file, which its first lines give away whatever its name."""
    with open_bytes(path) as file:
        first = file.readlines(10_000)
    if first and first[0].lower().startswith(b"%%matrixmarket"):
        return read_matrix_market(path)
    lines = [line for line in (line.partition(b"#")[0] for line in first) if line.strip()]
    has_pairs = any(re.search(rb":(?![0-5]\d\s)|\d{3}:|\s\d:", line) for line in lines)  # not only 12:30
    if not has_pairs or not all(map(LIBSVM_LINE.fullmatch, lines)):
        return None
    if any(b"," in line for line in lines):
        raise InputError(f"{path.name} is libsvm with several labels to a row; keep one")
    return _read_libsvm(path, has_queries=b"qid:" in lines[0])


def _read_libsvm(path: Path, has_queries: bool) -> Arrays:
    """Columns are named by their index in the file, so that two files agree on where counting starts."""
    from sklearn.datasets import load_svmlight_file

    with open_bytes(path) as file:
        x, y, *queries = load_svmlight_file(file, zero_based=True, query_id=has_queries)
    start = int(x.nnz and x.indices.min() > 0)
    check_limit("columns", x.shape[1] - start)
    names = tuple(f"index {index}" for index in range(start, x.shape[1]))
    x = scipy.sparse.csr_array((x.data, x.indices - start, x.indptr), (len(y), len(names)))
    others = {"label": partial(array_table, y, path.name, DataOptions())}
    ids = {"qid": queries[0].astype(str)} if queries else {}
    return Arrays(path.name, x, names, notes=("libsvm",), others=others, label="label", ids=ids, is_open=True)


def matrices_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*matrix.mtx*") if MATRIX.fullmatch(path.name))


def read_matrix_market(path: Path) -> Arrays:
    """In a folder, or with barcodes beside it, the matrix is 10x's, which has a column for each cell."""
    from scipy.io import mmread

    def beside(*stems: str) -> list[list[str]]:
        prefix = MATRIX.fullmatch(path.name)
        for name in (f"{prefix[1]}{stem}.tsv{end}" for stem in stems for end in ("", ".gz") if prefix):
            if path.with_name(name).exists():
                with open_bytes(path.with_name(name)) as file:
                    return [line.split("\t") for line in file.read().decode().splitlines()]
        return []

    if is_10x := path.is_dir():
        if len(found := {own.name.removesuffix(".gz"): own for own in matrices_in(path)}) != 1:
            raise InputError(f"{path} is a folder with {listed(found) or 'no matrix.mtx'}; give one file")
        [path] = found.values()
    with open_bytes(path) as file:
        x = mmread(file if path.suffix == ".xz" else path, spmatrix=False)
    check_limit("rows", max(x.shape))
    barcodes, genes = beside("barcodes"), beside("features", "genes")
    if not (is_10x or barcodes):
        return Arrays(path.name, as_array(x, path.name), notes=("a row for each sample (--transpose)",))
    return cells_by_genes(path.name, x, [row[:2][-1] for row in genes], [row[0] for row in barcodes])


def cells_by_genes(source: str, x: Matrix, genes: Collection[str], barcodes: Collection[str]) -> Arrays:
    """From 10x's (genes, cells) matrix."""
    if x.shape != (len(genes), len(barcodes)):
        raise InputError(
            f"{source} has {x.shape[0]:,} × {x.shape[1]:,} counts, but {len(genes):,} features or genes "
            f"and {len(barcodes):,} barcodes come with it; give the three files of one run"
        )
    ids, note = {"cell": np.array(barcodes, object)}, "10x counts, a row for each cell"
    return Arrays(source, as_array(x.T, source), distinct_names(genes), notes=(note,), ids=ids)
