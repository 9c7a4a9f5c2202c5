"""Each of configs/examples has the effect that its method is known for, and works as any study does."""

import ast
import runpy
from pathlib import Path

import numpy as np
import pytest

import relae_jax
from relae_jax import InputError, models
from relae_jax.cli import main

FOLDER = Path(__file__).parents[1] / "configs/examples"
DIGITS = relae_jax.load_data("digits")
pytestmark = pytest.mark.slow


def last(results, term):
    return results.curves.query("term == @term").groupby("run")["value"].last().to_numpy()


def distance_from_normal(results, run):
    codes = results.model(run).encode(DIGITS.x)
    return np.linalg.norm(codes.mean(axis=0)) + np.linalg.norm(np.cov(codes.T) - np.eye(codes.shape[1]))


def beta_vae(results):
    assert last(results, "kl")[1] < last(results, "kl")[0] / 2
    curves = results.curves.query("run == 1").pivot(index="epoch", columns="term", values="value")
    weight = (curves["loss"] - curves["reconstruction"]) / curves["kl"]
    assert (
        weight[1] < 0.4 and weight[5] == pytest.approx(4 * 0.45, rel=0.05) and weight[20] == pytest.approx(4)
    )


def wae(results):
    assert distance_from_normal(results, 1) < distance_from_normal(results, 0) / 3


def adversarial(results):
    wae(results)
    unopposed, opposed = last(results, "critic_own")
    assert unopposed < 0.7 and opposed > 1  # guessing gives 2 ln 2


def vq_vae(results):
    model = results.model(1)
    assert 10 <= len(np.unique(model.encode(DIGITS.x), axis=0)) <= 32
    assert model.errors(DIGITS.x).mean() < 0.7 * DIGITS.x.var(axis=0).mean()


def top_k(results):
    assert [set(np.count_nonzero(results.model(k=k).encode(DIGITS.x), axis=1)) for k in (2, 8)] == [{2}, {8}]
    assert results.model(k=8).errors(DIGITS.x).mean() < results.model(k=2).errors(DIGITS.x).mean()


def masked(results):
    x = DIGITS.x[results.fold(0).held_out.indices]
    holed = x.copy()
    holed[:, 2:6, 2:4] = -0.1
    error = (results.model(0).reconstruct(holed) - x)[:, 2:6, 2:4]
    assert np.mean(error**2) < 0.6 * x.var(axis=0)[2:6, 2:4].mean()


def semi_supervised(results):
    table = relae_jax.evaluate(results, report=False, progress=False).table
    assert table["error"][1] < 0.7 * table["error"][0] and table["uses_labels"][:2].all()


def huber(results):
    table = relae_jax.evaluate(results, report=False, progress=False).table
    assert table["median_error"][0] < 0.8 * table["median_error"][1] and table["mse"][0] > table["mse"][1]


@pytest.mark.parametrize(
    "effect", [beta_vae, wae, adversarial, vq_vae, top_k, masked, semi_supervised, huber]
)
def test_an_example_has_its_effect_resumes_exports_and_encodes(effect, tmp_path, monkeypatch, weights):
    monkeypatch.chdir(tmp_path)
    config = str(FOLDER / f"{effect.__name__}.py")
    study = runpy.run_path(config)["study"]
    whole = relae_jax.train(study, progress=False)
    effect(whole)

    epochs = study.settings["epochs"]
    relae_jax.train(study.replace(epochs=3, decay_epochs=epochs), "study", progress=False)
    assert main(["train", config, "--out", "study"]) == 0
    np.testing.assert_array_equal(weights(relae_jax.load("study"), 1), weights(whole, 1))

    np.save("x.npy", DIGITS.x[:20])
    assert main(["export", "study", "--run", "1", "--out", "m.safetensors", "--config", config]) == 0
    assert main(["encode", "m.safetensors", "x.npy", "--out", "z.npy", "--config", config]) == 0
    np.testing.assert_array_equal(np.load("z.npy"), whole.model(1).encode(DIGITS.x[:20]))
    if effect is top_k:
        del models.MODELS["top-k"]
        with pytest.raises(InputError, match="changes its code; register it"):
            relae_jax.load("m.safetensors").encode(DIGITS.x)


def test_in_the_hand_written_loop_alpha_trades_reconstruction_for_similarities():
    made = runpy.run_path(str(FOLDER / "own_loop.py"))
    terms = {name: curves[:, -50:].mean(axis=1) for name, curves in made["infos"].terms.items()}
    assert (
        terms["gram"][2] < terms["gram"][0] and terms["reconstruction"][0] < terms["reconstruction"][2] < 0.5
    )
    assert made["codes"].shape == (3, len(DIGITS), 8)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_is_short_and_uses_public_names_alone(path):
    body = ast.parse(path.read_text(encoding="utf-8")).body[1:]
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    assert body[-1].end_lineno - body[len(imports)].lineno < 25
    for node in imports:
        if getattr(node, "module", "").startswith("relae_jax"):
            assert node.module == "relae_jax" and {name.name for name in node.names} <= set(relae_jax.__all__)
