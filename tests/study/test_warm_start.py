from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import relae_jax
from relae_jax import InputError, Study
from relae_jax.cli import main
from relae_jax.storage.row_hashes import row_hashes

X = relae_jax.load_data("digits").x


def train(study, out=None):
    return relae_jax.train(study, out, progress=False)


@pytest.fixture(scope="module")
def saved(small, tmp_path_factory):
    path = tmp_path_factory.mktemp("start") / "model.safetensors"
    train(small(epochs=20)).model(0).save(path)
    return path


def test_every_run_begins_as_the_model_under_any_objective(saved):
    results = train(Study(start_from=saved, epochs=1, learning_rate=1e-9, sweep={"model": ["bae", "vae"]}))
    for run in (0, 1):
        np.testing.assert_allclose(results.model(run).encode(X), relae_jax.load(saved).encode(X), atol=1e-5)


def test_the_command_fine_tunes_and_resumes_only_from_the_same_model(saved, small, tmp_path, capsys):
    flags = ["train", "--epochs", "4", "--out", str(tmp_path / "study"), "--start-from"]
    assert main([*flags, str(saved)]) == main([*flags, str(saved)]) == 0
    tuned = relae_jax.load(tmp_path / "study").model(0)
    assert (
        tuned.settings["model"] == "rae" and tuned.errors(X).mean() < relae_jax.load(saved).errors(X).mean()
    )
    train(small()).model(0).save(tmp_path / "other.safetensors")
    assert main([*flags, str(tmp_path / "other.safetensors")]) == 2
    assert "the model to start from was" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "was trained on rows that this study holds out"),
        ({"folds": 3}, "was trained on rows that this study holds out"),
        ({"data": X[::-1].reshape(-1, 64).astype(float)}, "was trained on rows that this study holds out"),
        ({"latent": 4}, "latent comes from model.safetensors, where it is 8"),
        ({"data": X[:, :4]}, "shape|values|pixels"),
        ({"start_from": Path(__file__).parent}, "takes a model file"),
    ],
)
def test_a_flattering_or_impossible_start_is_refused(saved, change, message):
    with pytest.raises(InputError, match=message):
        relae_jax.dry_run(Study(start_from=saved).replace(**change))


def test_a_model_remembers_the_rows_of_the_one_that_it_started_from(saved, tmp_path):
    train(Study(data=1 - X, start_from=saved, epochs=4)).model(0).save(tmp_path / "second.safetensors")
    with pytest.raises(InputError, match="holds out"):
        relae_jax.dry_run(Study(start_from=tmp_path / "second.safetensors", seed=1))


def test_a_table_is_lined_up_with_the_model_and_keeps_its_preprocessing(tmp_path):
    random = np.random.default_rng(0)
    old = pd.DataFrame(random.normal(size=(60, 2)), columns=["a", "b"]).assign(
        c=random.choice(list("pqr"), 60)
    )
    new = old.assign(a=old["a"] + 1).query("c != 'p'")[["c", "b", "a"]]
    tiny = {"model": "bae", "latent": 2, "hidden": (), "epochs": 1}
    first = train(Study(data=relae_jax.load_data(old, label="none"), **tiny)).model(0)
    first.save(tmp_path / "m.safetensors")
    data = relae_jax.load_data(new, label="none")
    train(
        Study(data=data, start_from=tmp_path / "m.safetensors", epochs=1, learning_rate=1e-9), tmp_path / "s"
    )
    results = relae_jax.load(tmp_path / "s", data=data)
    np.testing.assert_allclose(results.model(0).encode(new), first.encode(new), atol=1e-5)
    rows = results.fold(0).held_out
    np.testing.assert_allclose(
        results.stack(0).encode(rows.features())[0], first.encode(new)[rows.indices], atol=1e-5
    )


def test_rows_hash_alike_however_they_are_held():
    x = np.random.default_rng(0).poisson(0.5, (500, 40)).astype(float)
    x[3] = 0
    rows = np.arange(500)
    hashes = row_hashes(x, rows)
    for same in (x.astype(np.uint8), scipy.sparse.csr_array(x), np.where(x == 0, -0.0, x).reshape(500, 5, 8)):
        np.testing.assert_array_equal(row_hashes(same, rows), hashes)
    assert len(set(hashes)) == len(np.unique(x, axis=0))
