"""From a folder, an archive or one picture to a cached `Dataset` of images in [0, 1]."""

from pathlib import Path, PurePath, PurePosixPath

import numpy as np

from relae_jax.data.bundles import open_bundle, walk
from relae_jax.data.cache import Images, cached
from relae_jax.data.dataset import Dataset
from relae_jax.data.images.cifar import is_cifar, read_cifar
from relae_jax.data.images.folders import read_pictures
from relae_jax.data.images.idx import is_idx, read_idx, read_idx_file
from relae_jax.data.images.pictures import Size, check_room, is_picture, stack, white
from relae_jax.data.leaks import with_subjects
from relae_jax.errors import InputError

ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2")


def may_hold_images(path: Path) -> bool:
    is_named_so = path.name.lower().endswith(ARCHIVE_ENDINGS) or is_picture(path) or is_idx(path)
    return path.is_dir() or (is_named_so and path.exists())


def read_images(path: Path, size: Size = (), is_version_1: bool = False) -> Images:
    """The images at `path`; empty when it holds none. Pictures are resized to `size` as they are decoded."""
    try:
        if (path := path.resolve()).is_file() and is_picture(path):
            return read_pictures({PurePosixPath(path.name): path.read_bytes}, size, is_version_1)
        if path.is_file() and is_idx(path):
            return read_idx_file(path)
        files = [file for file in walk(path) if _is_wanted(file)] if path.is_dir() else [path]
        return cached((path, size, is_version_1), files, lambda: convert_images(path, size, is_version_1))
    except OSError as error:
        raise InputError(f"cannot read {error.filename} ({error.strerror}); restore or remove it") from error


def _is_wanted(name: PurePath) -> bool:
    return is_picture(name) or is_idx(name) or is_cifar(name)


def convert_images(path: Path, size: Size = (), is_version_1: bool = False) -> Images:
    """The images of a folder or an archive, read afresh."""
    # CIFAR-100's files are known by their folder's name, so that name is kept in view.
    outer = PurePosixPath(path.name if path.is_dir() else "")
    with open_bundle(path, lambda name: _is_wanted(outer / name)) as files:
        if any(map(is_idx, files)):
            return read_idx(files)
        if batches := {outer / n: read for n, read in files.items() if not is_picture(n)}:
            return read_cifar(batches)
        return read_pictures(files, size, is_version_1) if files else {}


def as_dataset(arrays: Images, size: Size = (), shape: Size = ()) -> Dataset:
    """Stored images as float32 in [0, 1], brought to `size`, or to a whole `shape` with its channels."""
    if not (x := arrays["x"]).size:
        raise InputError("the files hold no images; fetch them again")
    shape = shape or (*(size or x.shape[1:3]), *x.shape[3:])
    check_room(len(x), int(np.prod(shape)))
    x = x if x.shape[1:] == shape else stack(list(x), shape)
    test = {name.removeprefix("test_"): array for name, array in arrays.items() if name.startswith("test_")}
    y = arrays.get("y")
    data = Dataset(
        x=np.divide(x, arrays.get("white", white(x.dtype)), dtype=np.float32, order="C"),
        y=y.astype(np.int64) if y is not None and y.dtype.kind == "u" else y,
        task=None if y is None else "classification",
        ids={"file": arrays["ids"]} if "ids" in arrays else None,
        test=as_dataset(test, shape=shape) if test else None,
        notes=tuple(map(str, arrays.get("notes", ()))),
    )
    return with_subjects(data)  # the frames of one file stay together
