"""Data that is not one table file: named sets, tensorflow-datasets, folders, archives and pictures."""

import dataclasses
import difflib
from pathlib import Path

from relae_jax.data.bundles import is_archive
from relae_jax.data.dataset import Dataset
from relae_jax.data.images.idx import is_idx
from relae_jax.data.images.pictures import Size, is_picture
from relae_jax.data.images.reading import as_dataset, read_images
from relae_jax.data.named.image_sets import PLACES, read_digits, read_image_set
from relae_jax.data.named.uci import TABLES, read_table
from relae_jax.data.options import DataOptions
from relae_jax.errors import InputError, check_limit

NAMES = ("digits", *PLACES, *TABLES)


def is_name(source: str) -> bool:
    """Whether `source` names a data set. A name wins over a folder; ./NAME means the folder."""
    return source in NAMES or source.startswith("tfds:")


def read_source(source: str, options: DataOptions, shape: tuple[int, ...] | None = None) -> Dataset | None:
    """The data at `source`, or None if it is none of these kinds.

    Images come as float32 in [0, 1]. Given a trained model's `shape`, they take its size and channels.
    `load_data` applies the options that choose among columns and labels to the result.
    """
    size = (shape[0], shape[1]) if shape and len(shape) > 1 else _size(options.image_size)
    shape = shape if shape and len(shape) > 1 else None
    dataset = _read(source, options, size, shape)
    if dataset is not None and source in NAMES and Path(source).exists():
        note = f"{source} is the public data set; write ./{source} for the one in this folder"
        dataset = dataclasses.replace(dataset, notes=(note, *dataset.notes))
    return dataset


def _size(side: int | None) -> Size | None:
    if side is None:
        return None
    if side < 1:
        raise InputError(f"--image-size must be at least 1, not {side}")
    check_limit("values in an image", side * side, "give a smaller --image-size")
    return side, side


def _read(
    source: str, options: DataOptions, size: Size | None, shape: tuple[int, ...] | None
) -> Dataset | None:
    if source.startswith("tfds:"):
        from relae_jax.data.named.tfds import read_tfds

        return read_tfds(source.removeprefix("tfds:"), options, size, shape)
    if source in TABLES:
        return read_table(source, options)
    if source in NAMES:
        return as_dataset(read_digits() if source == "digits" else read_image_set(source), size, shape)
    path = Path(source).expanduser()
    is_word = source.replace("-", "_").isidentifier()
    if is_word and not path.exists() and (nearest := difflib.get_close_matches(source.lower(), NAMES, n=1)):
        raise InputError(f"{source} does not exist as a file or a data set; did you mean {nearest[0]!r}?")
    if not (path.is_dir() or (path.is_file() and (is_archive(path) or is_picture(path) or is_idx(path)))):
        return None
    if arrays := read_images(path, size):
        return as_dataset(arrays, size, shape)
    if path.is_dir():
        raise InputError(
            f"{source} holds no pictures, IDX files or CIFAR batches; for a table, give its file"
        )
    return None
