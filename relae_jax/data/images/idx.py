"""MNIST's IDX format: a type code, big-endian sizes, then the values."""

import gzip
import io
import math
import re
import struct
from pathlib import Path, PurePath, PurePosixPath

import numpy as np

from relae_jax.data.bundles import DAMAGE, Files, check_memory
from relae_jax.data.cache import Images
from relae_jax.errors import InputError

# train-images-idx3-ubyte.gz, t10k-labels.idx1-ubyte, emnist-digits-test-images-idx3-ubyte, ...
NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_](images|labels)[-_.]idx\d[-_.]ubyte(?:\.gz)?", re.I)


def is_idx(name: PurePath) -> bool:
    return NAME.fullmatch(name.name) is not None


def read_idx(files: Files) -> Images:
    """The training images, and whichever of their labels and the test split are there."""
    names: dict[str, PurePosixPath] = {}
    for name in sorted(filter(is_idx, files)):
        split, kind = NAME.findall(name.name.lower())[0]
        key = ("" if split == "train" else "test_") + ("x" if kind == "images" else "y")
        if _stem(first := names.setdefault(key, name)) != _stem(name):
            raise InputError(f"both {first} and {name} hold {split} {kind}; give a folder with one set")
    usual = {"x": "train-images", "y": "train-labels", "test_x": "t10k-images", "test_y": "t10k-labels"}
    needs_all = "test_y" in names or {"y", "test_x"} <= names.keys()
    if missing := sorted((usual.keys() if needs_all else {"x"}) - names.keys()):
        raise InputError(f"the IDX file of {usual[missing[0]]} is missing; put it beside the others")
    arrays = {key: _parse(name, files[name](), key.endswith("x")) for key, name in names.items()}
    for x, y in (("x", "y"), ("test_x", "test_y")):
        if y in arrays and len(arrays[x]) != len(arrays[y]):
            counts = f"{names[x]} has {len(arrays[x]):,} images but {names[y]} has {len(arrays[y]):,} labels"
            raise InputError(f"{counts}; use the files of one data set")
    return arrays


def read_idx_file(path: Path) -> Images:
    """One file of images, with the labels that lie beside it under the usual name."""
    usual = path.name.lower().replace("images", "labels").replace("idx3", "idx1")
    labels = next((other for other in path.parent.iterdir() if other.name.lower() == usual), None)
    x = _parse(path, path.read_bytes(), is_images=True)
    y = _parse(labels, labels.read_bytes(), is_images=False) if labels else ()
    return {"x": x, "y": np.asarray(y)} if len(y) == len(x) else {"x": x}


def _stem(name: PurePath) -> set[str]:
    """What a file shares with its unpacked copy."""
    return {re.sub(r"[-_.]|gz$", "", part.lower()) for part in name.parts} - {"raw"}


def _parse(name: PurePath, content: bytes, is_images: bool) -> np.ndarray:
    stream = gzip.open(io.BytesIO(content)) if content[:2] == b"\x1f\x8b" else io.BytesIO(content)  # noqa: SIM115
    try:
        zero, kind, rank = struct.unpack(">HBB", stream.read(4))
        if (zero, kind) != (0, 8) or rank not in ((3, 4) if is_images else (1,)):
            raise InputError(f"{name} is not an IDX file of bytes, shaped as its name says; fetch it again")
        shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
        check_memory(size := math.prod(shape), str(name), "if its header is damaged, fetch it again")
        values = stream.read(size + 1)
    except (struct.error, *DAMAGE) as error:
        raise InputError(f"{name} is truncated or damaged; fetch it again") from error
    if len(values) != size:
        fault = "truncated" if len(values) < size else "too long"
        raise InputError(f"{name} is {fault}: its header promises {size:,} values; fetch it again")
    return np.frombuffer(values, np.uint8).reshape(shape)
