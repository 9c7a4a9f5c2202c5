"""Tables from the UCI Machine Learning Repository: their files, and how to read them."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from unlzw3 import unlzw

from relae_jax.data.cache import cache_dir, download, in_data_dir
from relae_jax.data.dataset import Dataset
from relae_jax.data.options import DataOptions
from relae_jax.errors import InputError
from relae_jax.host.atomic import replacing

UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
OPENML = "https://openml.org/data/v1/download"


class Published(NamedTuple):
    rows: int  # with those of the test file
    folder: str  # the address that the files' paths start from
    files: dict[str, str]  # the path of the "source", and of the files for `labels`, `test` and `test_labels`
    options: dict[str, Any]


def _text(rows: int, folder: str, source: str, label: str | None = "-1", **options: Any) -> Published:
    files = {role: options.pop(role) for role in ("labels", "test", "test_labels") if role in options}
    return Published(rows, f"{UCI}/{folder}", {"source": source} | files, options | {"label": label})


_MADELON = {"labels": "MADELON/madelon_train.labels", "test": "MADELON/madelon_valid.data"}
_MADELON["test_labels"] = "madelon_valid.labels"
TABLES = {
    "iris": _text(150, "iris", "iris.data"),
    "hepatitis": _text(155, "hepatitis", "hepatitis.data", label="0"),
    "dermatology": _text(366, "dermatology", "dermatology.data"),
    "primary_tumor": Published(339, f"{OPENML}/3594", {"source": "primary-tumor.arff"}, {"label": "-1"}),
    "arrhythmia": _text(452, "arrhythmia", "arrhythmia.data"),
    "madelon": _text(2600, "madelon", "MADELON/madelon_train.data", None, **_MADELON),
    "secom": _text(1567, "secom", "secom.data", None, labels="secom_labels.data"),
    "isolet": _text(7797, "isolet", "isolet1+2+3+4.data.Z", test="isolet5.data.Z"),
    "cnae9": Published(1080, f"{OPENML}/1586233", {"source": "cnae-9.arff"}, {"label": "-1"}),
    "musk1": _text(476, "musk", "clean1.data.Z", group="0", ids=("0", "1")),
    "semeion": _text(1593, "semeion", "semeion.data", label="256:266"),
    "ionosphere": _text(351, "ionosphere", "ionosphere.data"),
    "sonar": _text(208, "undocumented/connectionist-bench/sonar", "sonar.all-data"),
    "glass": _text(214, "glass", "glass.data", ids=("0",)),
}


def read_table(name: str, options: DataOptions) -> Dataset:
    """One of `TABLES`, with its classes. Of the user's options, those about cells apply."""
    from relae_jax.data.loading import load_data

    table, downloads = TABLES[name], cache_dir() / "downloads" / "uci" / name
    paths = {role: _find(name, f"{table.folder}/{path}") for role, path in table.files.items()}
    keywords: Any = table.options | {"categorical": options.categorical, "missing": options.missing}
    is_download = any(path.parent == downloads for path in paths.values())
    try:
        keywords |= {role: _unpacked(path) for role, path in paths.items()}
        data = load_data(**keywords, header_rows=0, task="classification")
        if is_download and (rows := len(data) + len(data.test or ())) != table.rows:
            raise InputError(f"it has {rows:,} rows, not {table.rows:,}")
    except InputError as error:
        if not is_download or options.categorical:
            raise
        shutil.rmtree(downloads)
        raise InputError(f"the download of {name} is damaged and was not kept: {error}") from error
    return data


def _find(name: str, url: str) -> Path:
    """The file under RELAE_DATA_DIR (plain, gzipped or as published), or else its download."""
    published = url.split("/")[-1]
    plain = published.removesuffix(".Z")
    found = in_data_dir(f"uci/{name}/{file}" for file in (plain, f"{plain}.gz", published))
    return found[0] if found else download(url, f"uci/{name}", published)


def _unpacked(path: Path) -> Path:
    """Undo the Unix `compress` format, which table readers do not know, once."""
    if path.suffix != ".Z":
        return path
    plain = cache_dir() / "unpacked" / xxhash.xxh3_64_hexdigest(packed := path.read_bytes()) / path.stem
    if not plain.exists():
        try:
            with replacing(plain) as partial:
                partial.write_bytes(unlzw(packed))
        except ValueError as error:
            raise InputError(f"cannot unpack {path}: {error}") from error
    return plain
