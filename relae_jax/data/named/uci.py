"""Tables from the UCI Machine Learning Repository: their files, and how to read them."""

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


class Table(NamedTuple):
    folder: str
    """The address that the files' paths start from."""
    files: dict[str, str]
    """The path of the "source" file, and of the files that the options `labels`, `test`, ... name."""
    options: dict[str, Any]


def _text(folder: str, source: str, label: str = "-1", **options: Any) -> Table:
    return Table(f"{UCI}/{folder}", {"source": source}, {"label": label, "header_rows": 0} | options)


TABLES = {
    "iris": _text("iris", "iris.data"),
    "hepatitis": _text("hepatitis", "hepatitis.data", label="0"),
    "dermatology": _text("dermatology", "dermatology.data"),
    "primary_tumor": Table(f"{OPENML}/3594", {"source": "primary-tumor.arff"}, {"label": "-1"}),
    "arrhythmia": _text("arrhythmia", "arrhythmia.data"),
    "madelon": Table(
        f"{UCI}/madelon",
        {
            "source": "MADELON/madelon_train.data",
            "labels": "MADELON/madelon_train.labels",
            "test": "MADELON/madelon_valid.data",
            "test_labels": "madelon_valid.labels",
        },
        {"header_rows": 0},
    ),
    "secom": Table(
        f"{UCI}/secom", {"source": "secom.data", "labels": "secom_labels.data"}, {"header_rows": 0}
    ),
    "isolet": Table(
        f"{UCI}/isolet",
        {"source": "isolet1+2+3+4.data.Z", "test": "isolet5.data.Z"},
        {"label": "-1", "header_rows": 0},
    ),
    "cnae9": Table(f"{OPENML}/1586233", {"source": "cnae-9.arff"}, {"label": "-1"}),
    "musk1": _text("musk", "clean1.data.Z", group="0", ids=("0", "1")),
    "semeion": _text("semeion", "semeion.data", label="256:266"),
    "ionosphere": _text("ionosphere", "ionosphere.data"),
    "sonar": _text("undocumented/connectionist-bench/sonar", "sonar.all-data"),
    "glass": _text("glass", "glass.data", ids=("0",)),
}


def read_table(name: str, options: DataOptions) -> Dataset:
    """One of `TABLES`, with its classes. Of the user's options, those about cells apply."""
    from relae_jax.data.loading import load_data

    table = TABLES[name]
    paths = {role: _unpacked(_find(name, f"{table.folder}/{path}")) for role, path in table.files.items()}
    cells = {"categorical": options.categorical, "missing": options.missing}
    keywords: dict[str, Any] = paths | table.options | cells
    return load_data(**keywords, task="classification")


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
            raise InputError(f"{path} is truncated or damaged; delete it and try again") from error
        with replacing(plain) as partial:
            partial.write_bytes(content)
    return plain
