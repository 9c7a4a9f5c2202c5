"""Each reader beside its library's bare call, given the right options.

    RELAE_DATA_DIR=DIR python benchmarks/readers.py [tables] [field]

The table is ISOLET's training file, saved in each format. Without RELAE_DATA_DIR it is random numbers
of the same shape. The formats that follow are timed on random numbers, in a small and a large file.
"""

import gzip
import io
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata
import arff
import h5py
import numpy as np
import pandas as pd
import python_calamine
import scipy.io
import scipy.sparse
import tifffile
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from timing import median_seconds, print_table

from relae_jax.data.loading import load_data

ISOLET = "uci/isolet/isolet1+2+3+4.data.gz"
SLOW_FORMAT_ROWS = 500  # writing a workbook takes far longer than reading it

Case = tuple[str, Path, int | None, Callable[[Path], object], str]  # name, file, label, bare call, target


def read_csv(path: Path | io.BytesIO, **keywords: str) -> pd.DataFrame:
    return pd.read_csv(path, header=None, skipinitialspace=True, **keywords)


def table_text() -> tuple[str, bytes]:
    path = Path(os.environ.get("RELAE_DATA_DIR", "")) / ISOLET
    if path.exists():
        return "ISOLET", gzip.decompress(path.read_bytes())
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(-1, 1, (6238, 617)).round(4)).assign(y=random.integers(1, 27, 6238))
    return "random numbers of ISOLET's shape", frame.to_csv(header=False, index=False).encode()


def cases(folder: Path, text: bytes) -> Iterator[Case]:
    frame = read_csv(io.BytesIO(text)).add_prefix("c")
    x, y, few = frame.to_numpy()[:, :-1], frame.to_numpy()[:, -1], frame[:SLOW_FORMAT_ROWS]

    (path := folder / "table.csv").write_bytes(text)
    yield "text", path, -1, read_csv, "under 3"
    (path := folder / "table.csv.gz").write_bytes(gzip.compress(text, compresslevel=1))
    yield "gzipped text", path, -1, read_csv, "under 3"
    (path := folder / "commas.csv").write_bytes(text.replace(b",", b";").replace(b".", b","))
    yield "decimal commas", path, -1, partial(read_csv, sep=";", decimal=","), "under 3"

    frame.to_parquet(path := folder / "table.parquet")
    yield "Parquet", path, -1, pd.read_parquet, ""
    few.to_excel(path := folder / "table.xlsx", index=False)
    yield f"xlsx, {len(few)} rows", path, -1, read_first_sheet, ""
    content = {"relation": "table", "attributes": [(name, "REAL") for name in few], "data": few.to_numpy()}
    (path := folder / "table.arff").write_text(arff.dumps(content))
    yield f"ARFF, {len(few)} rows", path, -1, lambda file: arff.loads(file.read_text()), ""

    np.save(path := folder / "table.npy", x)
    yield ".npy", path, None, np.load, ""
    np.savez(path := folder / "table.npz", x=x, y=y)
    yield ".npz", path, None, lambda file: dict(np.load(file)), ""
    scipy.sparse.save_npz(path := folder / "sparse.npz", scipy.sparse.csr_array(x * (x > 0.8)))
    yield "sparse .npz", path, None, scipy.sparse.load_npz, ""
    scipy.io.savemat(path := folder / "table.mat", {"X": x, "y": y})
    yield ".mat", path, None, scipy.io.loadmat, ""
    anndata.AnnData(x).write_h5ad(path := folder / "table.h5ad")
    yield ".h5ad", path, None, anndata.read_h5ad, ""


def field_cases(folder: Path, rows: int, width: int) -> Iterator[tuple[str, Path, Callable[[], object]]]:
    """Each bare call ends with the numbers in one array, as `load_data` does."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, width)).round(4).astype(np.float32), np.arange(rows) % 3
    counts = scipy.sparse.random_array((rows, 10 * width), density=0.1, format="csr", rng=random)
    counts.data = np.ceil(9 * counts.data)
    cells, genes = [f"c{i}" for i in range(rows)], [f"g{i}" for i in range(10 * width)]

    dump_svmlight_file(counts, y, str(svm := folder / "rows.svm"))
    yield "libsvm", svm, lambda: load_svmlight_file(svm)
    scipy.io.mmwrite(mtx := folder / "rows.mtx", counts.astype(int))
    yield "Matrix Market", mtx, lambda: scipy.io.mmread(mtx, spmatrix=False).tocsr()

    (run := folder / "run").mkdir(exist_ok=True)
    with gzip.open(run / "matrix.mtx.gz", "wb", compresslevel=1) as file:
        scipy.io.mmwrite(file, counts.T.astype(int))
    for name, values in (("barcodes", cells), ("features", genes)):
        pd.Series(values).to_csv(run / f"{name}.tsv.gz", header=False, index=False)

    def read_run() -> object:
        names = [pd.read_csv(path, sep="\t", header=None) for path in run.glob("*.tsv.gz")]
        return scipy.io.mmread(run / "matrix.mtx.gz", spmatrix=False).T.tocsr(), names

    yield "10x folder", run, read_run
    parts = {name: getattr(counts, name) for name in ("data", "indices", "indptr")}
    parts |= {"shape": counts.T.shape, "barcodes": np.array(cells, "S"), "gene_names": np.array(genes, "S")}
    with h5py.File(tenx := folder / "run.h5", "w") as file:
        for name, values in parts.items():
            file.create_dataset(f"genome/{name}", data=values, compression="gzip")  # as Cell Ranger does
    yield "10x .h5", tenx, partial(read_hdf5, tenx, [f"genome/{name}" for name in parts])
    with h5py.File(plain := folder / "plain.h5", "w") as file:
        file.update(X=x, y=y)
    yield "HDF5", plain, partial(read_hdf5, plain, ["X", "y"])

    words = pd.DataFrame(x, cells).to_csv(sep=" ", header=False)
    (vec := folder / "words.vec").write_text(f"{rows} {width}\n{words}")
    yield "word2vec", vec, lambda: pd.read_csv(vec, sep=" ", skiprows=1, header=None, index_col=0).to_numpy()
    pd.DataFrame({"id": cells, "v": list(x)}).to_parquet(parquet := folder / "v.parquet")
    yield "vectors in Parquet", parquet, lambda: np.stack(pd.read_parquet(parquet)["v"])
    pd.DataFrame({"id": cells, "v": x.astype(float).round(4).tolist()}).to_csv(csv := folder / "v.csv")
    yield "vectors in CSV", csv, lambda: np.array(list(map(json.loads, pd.read_csv(csv)["v"])))
    tifffile.imwrite(tiff := folder / "stack.tif", random.integers(0, 4096, (rows // 10, 64, 64), np.uint16))
    yield "TIFF stack", tiff, lambda: tifffile.imread(tiff) / np.float32(65535)


def read_hdf5(path: Path, keys: list[str]) -> list:
    with h5py.File(path) as file:
        return [file[key][()] for key in keys]


def read_first_sheet(path: Path) -> list:
    book = python_calamine.CalamineWorkbook.from_path(path)
    return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


def compare(
    name: str, ours: Callable[[], object], other: Callable[[], object], target: str, repeats: int
) -> dict:
    # The results are dropped, so that the timer does not search them for JAX arrays.
    seconds = median_seconds({"ours": lambda: ours() is None, "other": lambda: other() is None}, repeats)
    ratio = seconds["ours"] / seconds["other"]
    times = {"load_data (s)": seconds["ours"], "against (s)": seconds["other"]}
    return {"file": name, **times, "ratio": ratio, "target": target}


def time_field_formats() -> None:
    for rows, width in ((1000, 50), (20_000, 100)):
        print(f"{rows:,} rows of {width} numbers: load_data against the library's bare call\n")
        with tempfile.TemporaryDirectory() as folder:
            found = field_cases(Path(folder), rows, width)
            print_table([compare(n, partial(load_data, p), bare, "under 3", 5) for n, p, bare in found])


def time_tables() -> None:
    name, text = table_text()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        print(f"{name}: load_data against the library's bare call\n")
        print_table(
            [
                compare(kind, partial(load_data, path, label), partial(bare, path), target, repeats=5)
                for kind, path, label, bare, target in cases(folder, text)
            ]
        )
        print("Ten times the rows, against load_data on the file itself\n")
        (folder / "long.csv").write_bytes(text * 10)
        long, short = (partial(load_data, folder / file, -1) for file in ("long.csv", "table.csv"))
        print_table([compare("text", long, short, "at most 12", repeats=3)])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("tables", "field"):
        {"tables": time_tables, "field": time_field_formats}[part]()
