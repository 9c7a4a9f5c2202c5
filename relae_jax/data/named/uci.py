"""Tables from the UCI Machine Learning Repository: their files, and how to read them."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from relae_jax.data.cache import cache_dir
from relae_jax.data.dataset import Dataset
from relae_jax.data.named.files import download, in_data_dir
from relae_jax.data.options import DataOptions
from relae_jax.errors import InputError
from relae_jax.host.atomic import replacing

UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
OPENML = "https://openml.org/data/v1/download"


class Published(NamedTuple):
    rows: int
    """With those of the test file."""
    folder: str
    """The address that the files' paths start from."""
    files: dict[str, str]
    """The path of the "source" file, and of the files that the options `labels`, `test`, ... name."""
    options: dict[str, Any]


def _text(rows: int, folder: str, source: str, label: str = "-1", **options: Any) -> Published:
    return Published(
        rows, f"{UCI}/{folder}", {"source": source}, {"label": label, "header_rows": 0} | options
    )


_MADELON = {
    "source": "MADELON/madelon_train.data",
    "labels": "MADELON/madelon_train.labels",
    "test": "MADELON/madelon_valid.data",
    "test_labels": "madelon_valid.labels",
}
_SECOM = {"source": "secom.data", "labels": "secom_labels.data"}
_ISOLET = {"source": "isolet1+2+3+4.data.Z", "test": "isolet5.data.Z"}
TABLES = {
    "iris": _text(150, "iris", "iris.data"),
    "hepatitis": _text(155, "hepatitis", "hepatitis.data", label="0"),
    "dermatology": _text(366, "dermatology", "dermatology.data"),
    "primary_tumor": Published(339, f"{OPENML}/3594", {"source": "primary-tumor.arff"}, {"label": "-1"}),
    "arrhythmia": _text(452, "arrhythmia", "arrhythmia.data"),
    "madelon": Published(2600, f"{UCI}/madelon", _MADELON, {"header_rows": 0}),
    "secom": Published(1567, f"{UCI}/secom", _SECOM, {"header_rows": 0}),
    "isolet": Published(7797, f"{UCI}/isolet", _ISOLET, {"label": "-1", "header_rows": 0}),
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
    keywords = table.options | {"categorical": options.categorical, "missing": options.missing}
    is_download = any(path.parent == downloads for path in paths.values())
    try:
        data = load_data(
            **{role: _unpacked(path) for role, path in paths.items()} | keywords, task="classification"
        )
        if is_download and (rows := len(data) + len(data.test or ())) != table.rows:
            raise InputError(f"it has {rows:,} rows, not {table.rows:,}")
    except InputError as error:
        if not is_download or options.categorical:
            raise
        shutil.rmtree(downloads)
        raise InputError(
            f"the download of {name} is damaged ({error}) and was not kept; try again"
        ) from error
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
    packed = path.read_bytes()
    plain = cache_dir() / "unpacked" / xxhash.xxh3_64_hexdigest(packed) / path.stem
    if not plain.exists():
        from unlzw3 import unlzw

        try:
            content = unlzw(packed)
        except ValueError as error:
            raise InputError(f"{path} is truncated or damaged") from error
        with replacing(plain) as partial:
            partial.write_bytes(content)
    return plain
