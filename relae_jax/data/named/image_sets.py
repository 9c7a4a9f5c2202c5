"""digits, mnist, fashion_mnist and cifar10."""

import numpy as np

from relae_jax.data.bundles import walk
from relae_jax.data.cache import Images, cached, download, in_data_dir
from relae_jax.data.images.cifar import is_cifar
from relae_jax.data.images.idx import is_idx
from relae_jax.data.images.reading import convert_images, read_images

_CIFAR = ("cifar-10-binary.tar.gz", "cifar-10-python.tar.gz", "cifar-10-batches-bin", "cifar-10-batches-py")
PLACES = {
    "mnist": ("mnist", "MNIST"),
    "fashion_mnist": ("fashion_mnist", "fashion-mnist", "FashionMNIST"),
    "cifar10": (*_CIFAR, *(f"cifar10/{name}" for name in _CIFAR), "cifar10"),
}
"""Where each set is looked for under RELAE_DATA_DIR."""


def _digits() -> Images:
    from sklearn.datasets import load_digits

    digits = load_digits()  # the ink runs from 0 to 16
    return {"x": digits.images.astype(np.uint8), "y": digits.target, "white": np.array(16)}


def read_image_set(name: str) -> Images:
    if name == "digits":
        return cached(name, [], _digits)  # importing scikit-learn is slow
    for path in in_data_dir(PLACES[name]):
        # Only the original files count: a folder of JPEG copies is not this data set.
        if path.is_file() or any(is_idx(file) or is_cifar(file) for file in walk(path)):
            return read_images(path)

    def convert() -> Images:
        paths = [download(url, name, url.split("/")[-1], sha) for url, sha in original_files(name).items()]
        return convert_images(paths[0] if len(paths) == 1 else paths[0].parent)

    return cached(name, [], convert)


def original_files(name: str) -> dict[str, str]:
    """The address and SHA-256 of each original file, as tensorflow-datasets lists them."""
    import tensorflow_datasets as tfds

    return {url: info.checksum for url, info in tfds.builder_cls(name).url_infos.items()}
