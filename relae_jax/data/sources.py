"""Data that is not one table file: named sets, tensorflow-datasets, folders, archives and pictures."""

from pathlib import Path

from relae_jax.data.bundles import is_archive
from relae_jax.data.dataset import Dataset
from relae_jax.data.images.pictures import is_picture
from relae_jax.data.images.reading import as_dataset, read_images
from relae_jax.data.named.image_sets import PLACES, read_digits, read_image_set
from relae_jax.data.options import DataOptions

NAMES = ("digits", *PLACES)


def is_name(source: str) -> bool:
    return source in NAMES or source.startswith("tfds:")


def read_source(source: str, options: DataOptions) -> Dataset | None:
    size = (options.image_size, options.image_size) if options.image_size else None
    path = Path(source).expanduser()
    if source in NAMES:
        return as_dataset(read_digits() if source == "digits" else read_image_set(source), size)
    if path.is_dir() or (path.is_file() and (is_archive(path) or is_picture(path))):
        arrays = read_images(path, size)
        return as_dataset(arrays, size) if arrays else None
    return None
