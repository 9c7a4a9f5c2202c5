"""`tfds:NAME`: any image set or table of tensorflow-datasets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from importlib.util import find_spec
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds
from tensorflow_datasets.core import naming, read_only_builder, registered

from relae_jax.data.cache import Images, cache_dir, cached, in_data_dir
from relae_jax.data.dataset import Dataset
from relae_jax.data.images.pictures import Size, common_shape, gather, resize, stack
from relae_jax.data.images.reading import as_dataset
from relae_jax.data.options import DataOptions
from relae_jax.errors import InputError, import_extra, in_brief, unknown

FORMAT = tfds.core.FileFormat.ARRAY_RECORD


def read_tfds(name: str, options: DataOptions, size: Size, shape: Size) -> Dataset:
    if find_spec("array_record") is None:
        raise InputError("tfds: sets need array_record, which is not installed; pip install array-record")
    builder = _builder(name)
    features, splits = builder.info.features, builder.info.splits
    train = "train" if "train" in splits else next(iter(splits))
    tests = [split for split in ("test", "validation") if split in splits and split != train]
    inputs, label = _roles(builder.info)
    if not (images := [key for key in inputs if isinstance(features[key], tfds.features.Image)]):
        return _table(builder, [train, *tests[:1]], inputs, label, options)

    def convert() -> Images:
        arrays = _images(builder, train, images[0], label, size)
        for test in (_images(builder, split, images[0], label, arrays["x"].shape[1:3]) for split in tests):
            if ("y" in test) == ("y" in arrays):  # some sets keep their test labels secret
                return arrays | {f"test_{key}": array for key, array in test.items()}
        return arrays

    folder = Path(builder.data_dir)
    return as_dataset(cached((folder, size), sorted(folder.iterdir()), convert), shape=shape)


def _builder(name: str) -> Any:
    """The set as array_record files, found or prepared. `tfds.builder` would ask cloud storage for it."""
    try:
        parsed, arguments = naming.parse_builder_name_kwargs(name)
    except ValueError as error:
        raise InputError(f"{name!r} is not a set's name; write tfds:NAME[/CONFIG][:VERSION]") from error
    if parsed.namespace:
        raise InputError(f"tfds:{name} is a community set; save it as files and give their folder")
    for folder in (*in_data_dir(["tensorflow_datasets"]), None, cache_dir() / "tensorflow_datasets"):
        with suppress(registered.DatasetNotFoundError):
            builder = read_only_builder.builder_from_files(name, data_dir=folder)
            if FORMAT in builder.info.available_file_formats():
                return builder
    try:
        kind = registered.imported_builder_cls(parsed.name)
    except registered.DatasetNotFoundError:
        raise unknown("tfds set", parsed.name, tfds.list_builders(with_community_datasets=False)) from None
    with suppress(RuntimeError):  # TensorFlow would take the GPU's memory, unless the caller's has started
        import_extra("tensorflow", "tensorflow").config.set_visible_devices([], "GPU")
    try:
        builder = kind(data_dir=folder, file_format=FORMAT, **arguments)
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except Exception as error:  # each set's own code runs here, and fails in its own way
        raise InputError(f"cannot prepare tfds:{name}: {in_brief(error)}") from error
    return builder


def _roles(info: Any) -> tuple[list[str], str | None]:
    """The features that are inputs, and the label: the set's own choice, or else its first class label."""
    keys = list(info.features.keys())
    inputs, label = (info.supervised_keys or (keys, None))[:2]
    if not isinstance(label, str):
        label = next((key for key in keys if isinstance(info.features[key], tfds.features.ClassLabel)), None)
    inputs = [inputs] if isinstance(inputs, str) else inputs.values() if isinstance(inputs, dict) else inputs
    return [key for key in inputs if key != label], label


def _examples(builder: Any, split: str) -> Iterator[dict]:
    try:
        source = builder.as_data_source(split=split)
        for start in range(0, len(source), 256):  # array_record reads many records far faster than one
            yield from source.__getitems__(range(start, min(start + 256, len(source))))
    except (OSError, RuntimeError, ValueError, IndexError) as error:
        raise InputError(f"cannot read the {split} split in {builder.data_dir}; prepare it again") from error


def _images(builder: Any, split: str, key: str, label: str | None, size: Size) -> Images:
    features, labels = builder.info.features, []
    if features[key].np_dtype not in (np.uint8, np.uint16):
        raise InputError(f"the images of tfds:{builder.name} are not whole numbers; save them as .npy")
    is_class = label and isinstance(features[label], tfds.features.ClassLabel)  # and not a mask, say

    def pictures() -> Iterator[list[np.ndarray]]:
        for example in _examples(builder, split):
            labels.append(example[label] if is_class else -1)
            picture = example[key][..., 0] if example[key].shape[2:] == (1,) else example[key]
            yield [resize(picture, size) if size else picture]

    decoded = [frames[0] for frames in gather(pictures(), builder.info.splits[split].num_examples)]
    arrays = {"x": stack(decoded, common_shape(decoded))}
    return arrays | {"y": np.array(labels)} if min(labels) >= 0 else arrays


def _table(builder: Any, splits: list[str], inputs: list[str], label: Any, options: DataOptions) -> Dataset:
    """Read the splits as one table, so that they share their columns, and part them again."""
    from relae_jax.data.loading import load_data

    keys, features = [*inputs, label] if label else inputs, builder.info.features
    examples = (example for split in splits for example in _examples(builder, split))
    frame = pd.json_normalize([{key: example[key] for key in keys} for example in examples], sep="/")
    frame = frame[sorted(frame, key=lambda column: keys.index(column.partition("/")[0]))]
    for column in frame:
        if isinstance(feature := reduce(getitem, column.split("/"), features), tfds.features.ClassLabel):
            frame[column] = pd.Categorical.from_codes(frame[column], feature.names)
    whole = load_data(frame, label or "none", categorical=options.categorical, missing=options.missing)
    count = builder.info.splits[splits[0]].num_examples
    return replace(whole.take(slice(count)), test=whole.take(slice(count, None)) if splits[1:] else None)
