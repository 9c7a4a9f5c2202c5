"""What version 1 stored must open, whole, in every later release. Never regenerate the files in v1/.

The study is `STUDY` on `made_up_table()`, and the model is its run 1.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import relae_jax

V1 = Path(__file__).parent / "v1"
STUDY = {
    "model": "rvae",
    "hidden": [5],
    "latent": 2,
    "epochs": 3,
    "decay_epochs": 6,
    "validation": 0.2,
    "keep_best": "mse",
    "sweep": {"alpha": [0.0, 0.5]},
}


def made_up_table():
    """Numbers, a heavy tail, categories and missing cells: every step of the preprocessing."""
    i = np.arange(60)
    return pd.DataFrame(
        {
            "length": np.where(i % 11 == 0, np.nan, i % 7 - 3.5),
            "count": np.where(i % 20 == 5, 1e6, i * 13 % 17),
            "colour": np.array(["red", "green", "blue"])[i % 3],
            "class": np.where(i % 7 > 3, "long", "short"),
        }
    )


@pytest.fixture
def recorded():
    return json.loads((V1 / "recorded.json").read_text())


def test_the_model_file_encodes_and_decodes_as_recorded(recorded):
    model = relae_jax.load(V1 / "model.safetensors")
    np.testing.assert_allclose(model.encode(made_up_table()[:6]), recorded["codes"], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(model.decode(recorded["codes"]), recorded["rows"], rtol=1e-4, atol=1e-5)


def test_the_study_folder_loads_and_scores_as_recorded(recorded):
    results = relae_jax.load(V1 / "study", data=made_up_table())
    assert results.table[["alpha", "status"]].to_numpy().tolist() == [[0, "done"], [0.5, "done"]]
    np.testing.assert_array_equal(results.curves["value"], np.float32(recorded["curves"]))
    codes = results.model(alpha=0.5).encode(made_up_table()[:6])
    np.testing.assert_allclose(codes, recorded["codes"], rtol=1e-4, atol=1e-5)
    errors = results.model(1).errors(made_up_table().iloc[results.fold(1).held_out.indices])
    assert errors.mean() == pytest.approx(recorded["mse"], rel=1e-4)


def test_the_study_extends_from_its_checkpoint(recorded, tmp_path, capsys):
    shutil.copytree(V1 / "study", tmp_path / "study")
    study = relae_jax.load(V1 / "study", data=made_up_table()).study(0)  # defaults may have changed since
    results = relae_jax.train(study.replace(epochs=5, sweep=STUDY["sweep"]), tmp_path / "study")
    assert "resuming from epoch 3" in capsys.readouterr().out
    assert list(results.table["epochs_trained"]) == [5, 5]
    np.testing.assert_array_equal(results.curves.query("epoch <= 3")["value"], np.float32(recorded["curves"]))


def test_the_same_command_grows_the_study_under_its_own_defaults(recorded, tmp_path):
    shutil.copytree(V1 / "study", tmp_path / "study")
    data = relae_jax.load(V1 / "study", data=made_up_table()).fold(0).train.dataset
    larger = relae_jax.Study(data=data, **STUDY).replace(sweep={"alpha": [0.0, 0.25, 0.5]})
    results = relae_jax.train(larger, tmp_path / "study", progress=False)
    table = results.table[["alpha", "precision", "gram_gradient", "epochs_trained"]].to_numpy().tolist()
    assert table == [[alpha, "float32", "literal", 3] for alpha in (0, 0.5, 0.25)]
    np.testing.assert_allclose(results.model(1).encode(made_up_table()[:6]), recorded["codes"], atol=1e-5)
    assert results.fold(2) is results.fold(0)
    assert json.loads((tmp_path / "study/study.json").read_text())["format_version"] == 2
