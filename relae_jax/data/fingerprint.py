"""A short hash that tells whether a study is being resumed on the same data."""

from collections.abc import Iterator

import numpy as np
import xxhash

from relae_jax.data.blocks import is_sparse, row_width, spans
from relae_jax.data.dataset import Dataset, Matrix


def fingerprint(dataset: Dataset) -> str:
    """A hash of the inputs, labels, groups, times and test split, whatever their layout in memory."""
    digest = xxhash.xxh3_128()
    for part in (dataset.x, dataset.y, dataset.groups, dataset.time):
        for chunk in _chunks(part):
            digest.update(chunk)
    if dataset.unlabelled is not None:
        digest.update(dataset.unlabelled.tobytes())
    if dataset.test is not None:
        digest.update(fingerprint(dataset.test).encode())
    return digest.hexdigest()


def _chunks(array: Matrix | None) -> Iterator[bytes | memoryview]:
    if array is None:
        yield b"none"
    elif is_sparse(array):
        yield f"sparse {array.shape}".encode()
        for part in (array.indptr, array.indices):
            yield from (part[span].astype(np.int64).data for span in spans(len(part), 1))
        yield from _chunks(array.data)
    else:
        is_text = array.dtype.kind in "OUT"
        yield f"{'text' if is_text else array.dtype} {array.shape}".encode()
        for span in spans(len(array), row_width(array)):
            if is_text:
                yield ascii([str(cell) for cell in array[span].flat]).encode()
            else:
                yield np.ascontiguousarray(array[span]).reshape(-1).view(np.uint8).data
