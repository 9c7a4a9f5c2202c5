"""Users' terms, optimizers, likelihoods and corruptions in a study."""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import relae_jax
from relae_jax import InputError, Study, Term, losses, models
from relae_jax.cli import main
from relae_jax.study.plan import make_plan
from relae_jax.training import signature

X = np.random.default_rng(0).random((40, 5))
TINY = {"data": X, "hidden": (), "latent": 2, "epochs": 1, "decay_epochs": 2}
CONFIG = """
import flax.linen as nn, jax.numpy as jnp, optax
from relae_jax import *

POWER = 2
def helper(code):
    return jnp.abs(code) ** POWER  # a comment
term = Term("size", lambda f: helper(f.code).mean() * f.values["unit"], "w", fit=lambda x, s: {"unit": 1.5})
register_corruption("shrink", lambda key, x, strength: x * (1 - strength))
register_likelihood("own", lambda x, x_hat: (x - x_hat) ** 4)
register_optimizer("own", lambda rate: optax.rmsprop(rate, decay=0.9))
encoder = lambda a: nn.Sequential([lambda x: x.reshape(len(x), -1), nn.Dense(a.latent), nn.tanh])
register_network("own", encoder, lambda a: nn.Dense(a.features))
model = models.get_model("dae").add(term).with_schedule("w", lambda time: time / 10)
register_model("own", model, w=0.5)
study = Study(model="own", loss="own", optimizer="own", network="own", shrink=0.1)
"""


def train(study, out=None):
    return relae_jax.train(study, out, progress=False)


def configured(old="", new=""):
    assert old in CONFIG
    exec(CONFIG.replace(old, new), names := {})
    return names["study"].replace(**TINY)


EDITS = [
    ("POWER = 2", "POWER = 3", "term 'size'"),
    ('"unit": 1.5', '"unit": 2.5', "term 'size'"),
    ("time / 10", "time / 20", "the schedule of 'w'"),
    ("(1 - strength)", "(1 + strength)", "corruption 'shrink'"),
    ("** 4", "** 2", "likelihood"),
    ("decay=0.9", "decay=0.5", "the optimizer"),
    ("nn.tanh", "nn.gelu", "network 'own'"),
]


def test_an_edited_part_is_refused_by_name_and_a_comment_or_an_upgrade_is_not(tmp_path, monkeypatch):
    train(configured(), tmp_path)
    for old, new, part in [
        *EDITS,
        ("helper(f.code)", "helper(jax.lax.stop_gradient(f.code))", "term 'size'"),
    ]:
        with pytest.raises(InputError, match=f"{part}.* has changed"):
            train(configured(old, new.replace("jax.", "__import__('jax').")), tmp_path)
    train(configured("a comment", "another\n").replace(epochs=2), tmp_path)
    train(configured("helper", "renamed").replace(epochs=2), tmp_path)

    monkeypatch.setattr(signature, "_source", lambda: "later")
    with pytest.raises(InputError, match="term 'size' has changed"):
        train(configured(*EDITS[0][:2]).replace(epochs=3), tmp_path)
    results = train(configured("jnp.abs(code) ** POWER", "code * code").replace(epochs=3), tmp_path)
    assert results.table["epochs_trained"][0] == 3
    assert json.loads((tmp_path / "study.json").read_text())["groups"][0]["signature"]["source"] == "later"


def test_a_changed_global_is_compiled_anew_in_one_process():
    scale = {"term": 1.0, "network": 1.0, "code": 1.0}
    term = Term("size", lambda f: scale["term"] * f.x.mean(), code=lambda f, code: scale["code"] * code)
    relae_jax.register_model("own", models.BAE.add(term))
    relae_jax.register_network(
        "own", lambda a: nn.Sequential([nn.Dense(2), lambda h: scale["network"] * h]), lambda a: nn.Dense(5)
    )
    study = Study(model="own", network="own", scaling="none", learning_rate=1e-9, **TINY)
    before = train(study)
    codes = before.model(0).encode(X)
    scale.update(term=3.0, network=2.0, code=5.0)
    after = train(study)
    assert after.curves["value"].iloc[-1] == pytest.approx(3 * before.curves["value"].iloc[-1])
    np.testing.assert_allclose(after.model(0).encode(X), 10 * codes, rtol=1e-4)


def test_each_model_keeps_its_own_defaults_and_words_and_integers_are_static():
    term = Term("t", lambda f: 0.0, "w", settings=("k", "way"))
    relae_jax.register_model("first", models.BAE.add(term), w=1, k=2, way="up")
    relae_jax.register_model("second", models.BAE.add(term), w=5, k=3, way="down")
    plan = make_plan(Study(sweep={"model": ["first", "second"]}, **TINY))
    assert [(run["w"], run["k"], run["way"]) for run in plan.runs] == [(1, 2, "up"), (5, 3, "down")]
    groups = make_plan(Study(model="first", sweep={"k": "1,2", "way": "up,out", "w": [1, 2]}, **TINY)).groups
    assert [len(group.members) for group in groups] == [2] * 4 and type(
        groups[0].algorithm.settings["k"]
    ) is int
    assert len(make_plan(Study(model="first", sweep={"k": [1, 1.5]}, **TINY)).groups) == 1


def test_own_numbers_are_swept_in_one_program_and_equal_each_run_alone(weights):
    relae_jax.register_optimizer("heavy", lambda rate, b1: optax.sgd(rate, b1), learning_rate=0.1, b1=0.9)
    relae_jax.register_likelihood("huber", optax.huber_loss, delta=1.0)
    relae_jax.register_corruption("salt", lambda key, x, s: x + 1 + s * jax.random.normal(key, x.shape))
    study = Study(model="rdae", optimizer="heavy", loss="huber", **TINY | {"epochs": 6, "hidden": (4,)})
    axes = {"b1": [0.1, 0.9], "delta": [0.05, 1], "salt": [2, 0], "clip_norm": [0.01, 0], "dropout": [0.5, 0]}
    sweep = train(study.replace(sweep=axes))
    assert (
        len(sweep.manifest["groups"]) == 1
        and sweep.curves.query("epoch == 6 and term == 'loss'")["value"].nunique() > 24
    )
    np.testing.assert_allclose(weights(sweep, 31), weights(train(study)), atol=1e-5)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_decoupled_decay_shrinks_the_weights(small, optimizer):
    results = train(small(optimizer=optimizer, epochs=10, learning_rate=0.01, sweep={"weight_decay": [0, 3]}))
    free, decayed = (
        np.linalg.norm(results.model(run).params["layers"]["encoder_kernel_0"]) for run in (0, 1)
    )
    assert decayed < 0.8 * free
    assert results.curves.query("run == 0 and term == 'reconstruction'")["value"].iloc[-1] < 0.8


def test_a_term_sees_the_training_rows_labels_and_no_others():
    seen = []

    def spy(forward):
        jax.debug.callback(lambda *arrays: seen.append(arrays), forward.x[:, 0], forward.y, forward.labelled)
        return 0.0

    relae_jax.register_model("spy", models.BAE.add(Term("spy", spy)))
    number = np.arange(40.0)
    data = relae_jax.Dataset(np.c_[number, X], 100 + number, "regression", unlabelled=number % 4 == 0)
    results = train(Study(model="spy", scaling="none", batch_size=8, **TINY | {"data": data}))
    rows, y, labelled = map(np.concatenate, zip(*seen, strict=True))
    assert set(rows) == set(results.fold(0).train.indices) and results.table["uses_labels"].all()
    np.testing.assert_array_equal([y, labelled], [(100 + rows) * (rows % 4 != 0), rows % 4 != 0])
    assert not train(Study(model="bae", **TINY | {"data": data})).table["uses_labels"].any()


def test_a_configs_own_setting_is_a_flag(tmp_path, capsys):
    (tmp_path / "own.py").write_text(CONFIG.replace("shrink=0.1", "data='digits', latent=64"))
    flags = ["train", str(tmp_path / "own.py"), "--epochs", "1", "--out", str(tmp_path / "out")]
    assert main([*flags, "--shrnk", "0.2"]) == 2 and "did you mean 'shrink'" in capsys.readouterr().err
    assert main([*flags, "--w=2", "--shrink", "0.2"]) == 0
    assert relae_jax.load(tmp_path / "out").table.loc[0, ["w", "shrink"]].tolist() == [2, 0.2]


def test_the_likelihoods_of_counts_are_scipys():
    random = np.random.default_rng(0)
    x, mean, shape = random.poisson(3, (6, 4)), random.uniform(0.5, 9, (6, 4)), random.uniform(0.2, 30, 4)
    least = stats.poisson.logpmf(x, x)
    wanted = [
        least - stats.poisson.logpmf(x, mean),
        least - stats.nbinom.logpmf(x, shape, shape / (shape + mean)),
    ]
    got = (
        losses.poisson_error(x, np.log(mean)),
        losses.negative_binomial_error(x, np.log(mean), np.log(shape)),
    )
    np.testing.assert_allclose(got, np.mean(wanted, axis=(1, 2)), rtol=1e-4)


@pytest.mark.parametrize(("loss", "model"), [("poisson", "rae"), ("negative-binomial", "vae")])
def test_counts_are_reconstructed_at_their_depth_by_a_code_that_ignores_it(loss, model, tmp_path):
    random = np.random.default_rng(0)
    expected = random.dirichlet(np.ones(20), 3)[np.arange(300) % 3] * random.uniform(50, 1000, (300, 1))
    x = np.vstack([random.poisson(expected), np.zeros((1, 20))])
    study = Study(data=x, model=model, loss=loss, latent=3, hidden=(16,), epochs=100, learning_rate=0.02)
    results = relae_jax.evaluate(train(study), progress=False)
    results.model(0).save(tmp_path / "m.safetensors")
    trained = relae_jax.load(tmp_path / "m.safetensors")
    counts = trained.reconstruct(x)
    np.testing.assert_allclose(counts.sum(axis=1), x.sum(axis=1), rtol=1e-4, atol=1e-6)
    assert np.mean((counts[:-1] - expected) ** 2) < np.mean((x[:-1] - expected) ** 2)
    np.testing.assert_allclose(trained.encode(3 * x), trained.encode(x), atol=1e-4)
    held_out = x[results.fold(0).held_out.indices]
    assert results.table["mse"][0] == pytest.approx(
        np.mean((trained.reconstruct(held_out) - held_out) ** 2), rel=1e-3
    )
    with pytest.raises(InputError, match="is for counts"):
        train(study.replace(data=x - 1))


def test_batch_norm_is_stored_resumed_and_kept_with_the_best_epoch(weights, tmp_path):
    relae_jax.register_network(
        "normed",
        lambda a: nn.Sequential([nn.BatchNorm(), nn.Dropout(0.2, deterministic=False), nn.Dense(a.latent)]),
        lambda a: nn.Dense(a.features),
    )
    study = Study(model="bae", network="normed", validation=0.3, keep_best="mse", **TINY | {"epochs": 2})
    train(study.replace(epochs=1), tmp_path)
    resumed = train(study, tmp_path)
    np.testing.assert_array_equal(weights(resumed), weights(train(study)))
    assert np.any(
        resumed.model(0).params["buffers"]["layers"]["batch_stats"]["encoder"]["layers_0"]["var"] != 1
    )


def test_validation_curves_are_each_term_on_those_rows(small):
    reports = []
    study = small(model="rae", validation=0.05, sweep={"alpha": [0.0, 0.5]})
    results = relae_jax.train(study, progress=False, callbacks=[reports.append])
    x, stack = results.fold(1).validation.features(), results.stack(1)
    error = (
        jnp.mean((stack.decode(stack.encode(x)) - x) ** 2)
        / results.fold(1).train.features().var(axis=0).mean()
    )
    last = results.curves.query("run == 1 and epoch == 4").set_index("term")["val_value"]
    assert last["reconstruction"] == pytest.approx(float(error), rel=1e-4)
    assert last.to_dict() == pytest.approx(reports[-1].validation)
    assert last["loss"] == pytest.approx(last[["reconstruction", "gram"]].mean())


def test_a_variational_model_has_an_elbo_a_variance_and_samples(small):
    results = train(small(model="vae", loss="cross-entropy", epochs=20, learning_rate=0.01))
    model, x, key = results.model(0), results.fold(0).held_out.features(), jax.random.key(0)
    mean, variance = model.encode(x), model.variance(x)
    p = model.decode(mean + np.sqrt(variance) * jax.random.normal(key, mean.shape)).reshape(x.shape)
    kl = 0.5 * np.sum(mean**2 + variance - 1 - np.log(variance), axis=1)
    wanted = np.sum(x * np.log(p) + (1 - x) * np.log1p(-p), axis=1) - kl
    np.testing.assert_allclose(results.stack(0).elbo(x, key)[0], wanted, rtol=1e-3)
    assert np.abs(model.sample(500).mean(axis=0).ravel() - x.mean(axis=0)).max() < 0.1
    with pytest.raises(InputError, match="only a variational model"):
        train(small()).model(0).sample(3)


def test_alpha_1_trains_unless_the_gradient_is_literal(small):
    curves = train(small(alpha=1, epochs=20, sweep={"gram_gradient": ["reviving", "literal"]})).curves
    reviving, literal = curves.query("term == 'gram' and epoch == 20")["value"]
    assert reviving < literal / 2
