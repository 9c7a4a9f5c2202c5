"""What version 2 stored must open, whole, in every later release. Never regenerate the files in v2/.

The study is `STUDY` on `made_up_table()`, grown from its first seed, and the model is its run 1.
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import relae_jax

V2 = Path(__file__).parent / "v2"
STUDY = {
    "hidden": [5],
    "latent": 2,
    "epochs": 3,
    "decay_epochs": 6,
    "validation": 0.2,
    "sweep": {"seed": [0, 1]},
}
TABLE = runpy.run_path(str(Path(__file__).parent / "test_version_1.py"))["made_up_table"]()
RECORDED = json.loads((V2 / "recorded.json").read_text())


def test_the_model_file_and_the_folder_give_what_was_recorded():
    results = relae_jax.load(V2 / "study", data=TABLE)
    np.testing.assert_array_equal(results.curves[["value", "val_value"]], np.float32(RECORDED["curves"]))
    for model in (relae_jax.load(V2 / "model.safetensors"), results.model(seed=1)):
        np.testing.assert_allclose(model.encode(TABLE[:6]), RECORDED["codes"], rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(model.decode(RECORDED["codes"]), RECORDED["rows"], rtol=1e-4, atol=1e-5)
    with pytest.raises(relae_jax.InputError, match="holds out"):
        relae_jax.dry_run(relae_jax.Study(data=TABLE, start_from=V2 / "model.safetensors"))


def test_the_same_command_extends_and_grows_the_study(tmp_path):
    shutil.copytree(V2 / "study", tmp_path / "study")
    study = relae_jax.Study(data=TABLE, **STUDY).replace(epochs=4, sweep={"seed": [0, 1, 2]})
    results = relae_jax.train(study, tmp_path / "study", progress=False)
    assert list(results.table["epochs_trained"]) == [4, 4, 4]
    before = results.curves.query("run < 2 and epoch <= 3")[["value", "val_value"]]
    np.testing.assert_array_equal(before, np.float32(RECORDED["curves"]))
