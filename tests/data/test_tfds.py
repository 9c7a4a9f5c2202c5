import io
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from relae_jax.data.loading import load_data
from relae_jax.data.named import tfds as reader
from relae_jax.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 5, 4, 1), dtype=np.uint8)


class TinyImages(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "image": tfds.features.Image(shape=(5, 4, 1)),
            "label": tfds.features.ClassLabel(num_classes=8),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(range(6)), "test": self._generate_examples(range(6, 8))}

    def _generate_examples(self, rows):
        for i in rows:
            Image.fromarray(PIXELS[i, ..., 0]).save(png := io.BytesIO(), "PNG")
            yield i, {"image": png.getvalue(), "label": i}


class TinyTable(TinyImages):
    def _info(self):
        inputs = {
            "sizes": tfds.features.Tensor(shape=(2,), dtype=np.float32),
            "port": tfds.features.ClassLabel(names=["north", "south"]),
        }
        features = tfds.features.FeaturesDict(
            {"inputs": inputs, "kind": tfds.features.ClassLabel(names=["a", "b"])}
        )
        return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=("inputs", "kind"))

    def _generate_examples(self, rows):
        return ((i, {"inputs": {"sizes": [i / 2, -0.5], "port": i % 2}, "kind": i % 2}) for i in rows)


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAE_DATA_DIR", str(tmp_path))

    def prepare(kind):
        builder = kind(data_dir=tmp_path / "tensorflow_datasets", file_format="array_record")
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        return builder

    return prepare


def test_prepared_images_are_read_without_tensorflow(prepared):
    builder = prepared(TinyImages)
    data = load_data("tfds:tiny_images")
    assert (sorted(data.y), sorted(data.test.y)) == ([0, 1, 2, 3, 4, 5], [6, 7])
    np.testing.assert_array_equal(data.x, PIXELS[data.y, ..., 0] / np.float32(255))
    assert load_data("tfds:tiny_images:1.0.0", image_size=2).test.x.shape == (2, 2, 2)
    assert "tensorflow" not in sys.modules

    next(builder.data_path.glob("*train.array_record*")).write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot read the train split"):
        load_data("tfds:tiny_images")


def test_a_prepared_table(prepared):
    prepared(TinyTable)
    data = load_data("tfds:tiny_table")
    columns = {column.name: (data.x[:, i], column.categories) for i, column in enumerate(data.columns)}
    assert columns.keys() == {"inputs/port", "inputs/sizes/0", "inputs/sizes/1"}
    assert columns["inputs/port"][1] == ("north", "south") and data.test.x.shape == (2, 3)
    np.testing.assert_array_equal(data.y == "b", columns["inputs/sizes/0"][0] % 1 > 0)


def test_preparing_asks_for_the_extra_and_fills_the_cache(monkeypatch, cache):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "tensorflow", None)
        with pytest.raises(InputError, match=r"pip install \"\.\[tensorflow\]\""):
            load_data("tfds:tiny_images")
    tensorflow = Mock()  # this builder has no use for it
    monkeypatch.setattr(reader, "import_extra", lambda *_: tensorflow)
    assert len(load_data("tfds:tiny_images")) == 6
    assert (cache / "tensorflow_datasets/tiny_images/1.0.0").is_dir()
    tensorflow.config.set_visible_devices.assert_called_once_with([], "GPU")


def test_a_platform_without_array_record(monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record", None)
    with pytest.raises(InputError, match="need array_record"):
        load_data("tfds:tiny_images")


@pytest.mark.parametrize(
    ("name", "message"),
    [("kmnsit", "did you mean 'kmnist'"), ("huggingface:mnist", "community"), ("no name", "NAME")],
)
def test_bad_names(name, message):
    with pytest.raises(InputError, match=message):
        load_data(f"tfds:{name}")
