import gzip

import numpy as np
import pytest

from relae_jax.data.folds import make_folds
from relae_jax.data.loading import load_data
from relae_jax.data.named import uci
from relae_jax.errors import InputError

# rows, columns, classes, test rows
SHAPES = {
    "iris": (150, 4, 3, 0),
    "hepatitis": (155, 19, 2, 0),
    "dermatology": (366, 34, 6, 0),
    "primary_tumor": (339, 17, 21, 0),
    "arrhythmia": (452, 279, 13, 0),
    "madelon": (2000, 500, 2, 600),
    "secom": (1567, 590, 2, 0),
    "isolet": (6238, 617, 26, 1559),
    "cnae9": (1080, 856, 9, 0),
    "musk1": (476, 166, 2, 0),
    "semeion": (1593, 256, 10, 0),
    "ionosphere": (351, 34, 2, 0),
    "sonar": (208, 60, 2, 0),
    "glass": (214, 9, 6, 0),
}
IRIS = b"5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor\n6.4,3.1,versicolor\n"


def compressed(text):
    """Unix `compress` output that spells each byte as its own 9-bit code; valid up to 255 bytes."""
    bits = sum(byte << 9 * position for position, byte in enumerate(text))
    return b"\x1f\x9d\x90" + bits.to_bytes(-(-9 * len(text) // 8), "little")


@pytest.fixture
def served(server, monkeypatch):
    for name, table in uci.TABLES.items():
        monkeypatch.setitem(
            uci.TABLES, name, table._replace(folder=server.url, rows=6 if name == "isolet" else 4)
        )
    return server


@pytest.mark.parametrize("name", uci.TABLES)
def test_real_tables_reach_finite_features(name, data_dir, served, monkeypatch):
    monkeypatch.setenv("RELAE_DATA_DIR", str(data_dir))
    data = load_data(name)
    assert (*data.x.shape, len(set(data.y)), len(data.test or ())) == SHAPES[name]
    fold = make_folds(data, folds=5, validation=0.1, seed=0, scaling="auto")[0]
    assert np.abs(fold.held_out.features()).max() <= 6
    if name == "musk1":
        assert len(set(data.groups)) == 92
        assert not set(data.groups[fold.train.indices]) & set(data.groups[fold.held_out.indices])


def test_a_table_is_downloaded_once_unless_the_data_folder_has_it(served, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"HTTP 404.*put iris.data in \$RELAE_DATA_DIR/uci/iris"):
        load_data("iris")
    (served.folder / "iris.data").write_bytes(IRIS)
    assert load_data("iris").x.shape == load_data("iris").x.shape == (4, 2)
    assert len(served.requests) == 2
    (tmp_path / "uci/iris").mkdir(parents=True)
    (tmp_path / "uci/iris/iris.data.gz").write_bytes(gzip.compress(IRIS * 2))
    monkeypatch.setenv("RELAE_DATA_DIR", str(tmp_path))
    assert len(load_data("iris")) == 8


@pytest.mark.parametrize("content", [IRIS[:30], IRIS[:-15], b"<html>\n<p>Log in, please</p>\n</html>", b""])
def test_a_wrong_download_is_not_kept(content, served):
    (served.folder / "iris.data").write_bytes(content)
    with pytest.raises(InputError, match="not kept"):
        load_data("iris")
    (served.folder / "iris.data").write_bytes(IRIS)
    assert len(load_data("iris")) == 4


def test_options_apply_once(served):
    (served.folder / "iris.data").write_bytes(IRIS)
    assert load_data("iris", drop=0).x.ravel().tolist() == [3.5, 3.0, 3.2, 3.1]
    unlabelled = load_data("iris", label="none")
    assert unlabelled.y is None and unlabelled.x.shape == (4, 2)


def test_unix_compress_files(served):
    (served.folder / "isolet1+2+3+4.data.Z").write_bytes(compressed(b"0.5, 0.25, 1.\n0.75, 0.1, 2.\n" * 2))
    (served.folder / "isolet5.data.Z").write_bytes(compressed(b"0.2, 0.3, 2.\n0.4, 0.6, 1.\n"))
    data = load_data("isolet")
    assert (data.x[1].tolist(), data.test.y.tolist()) == ([0.75, 0.1], [2, 1])
    (served.folder / "clean1.data.Z").write_bytes(b"<html>moved</html>")
    with pytest.raises(InputError, match="damaged"):
        load_data("musk1")
