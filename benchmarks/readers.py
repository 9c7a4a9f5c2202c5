"""Each reader beside its library's bare call, given the right options.

    RELAE_DATA_DIR=DIR python benchmarks/readers.py

The table is ISOLET's training file, saved in each format. Without RELAE_DATA_DIR it is random numbers
of the same shape.
"""

import gzip
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata
import arff
import numpy as np
import pandas as pd
import python_calamine
import scipy.io
import scipy.sparse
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


def main() -> None:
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
    main()
