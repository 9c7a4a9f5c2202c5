"""The functional core, under the caller's own transformations."""

import subprocess
import sys
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import relae_jax
from relae_jax import InputError, Model, Term, autoencoder, losses, models, terms
from relae_jax.core.calling import Values
from relae_jax.core.forward import Batch

KEY = jax.random.key(0)
X = np.random.default_rng(0).random((24, 6), np.float32)
SMALL = {"hidden": (5,), "latent": 3}


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def loss_and_gradient(model, x=X, **settings):
    """From one step of plain descent at rate 1."""
    algorithm = autoencoder(model, optax.sgd(1.0), **SMALL | settings)

    @jax.jit
    def run(state):
        state = replace(state, params=jax.tree.map(lambda leaf: 2 * leaf + 0.1, state.params))
        after, info = algorithm.step(state, KEY, x)
        return info, jax.tree.map(jnp.subtract, state.params, after.params)

    info, gradient = run(jax.jit(algorithm.init)(KEY, x))  # on its own, it is often in the cache
    return info, flat(gradient)


CASES = [(name, {}) for name in models.MODELS if name != "b-ae"] + [
    ("+".join(["bae", *models.PARTS]), {}),
    ("gae+relational", {"relation": "cosine", "gram_gradient": "literal"}),
    ("rae", {"relation": "centred", "output": "sigmoid", "tied": True, "units": "literal"}),
    ("rvae", {"loss": "cross-entropy", "quantile": 0.9}),
]


@pytest.mark.parametrize(("model", "settings"), CASES)
def test_the_shortcut_has_the_gradient_of_the_definition(model, settings):
    plain, by_autodiff = (
        loss_and_gradient(model, implementation=i, **settings) for i in ("plain", "autodiff")
    )
    np.testing.assert_allclose(flat(plain[0]), flat(by_autodiff[0]), rtol=1e-4, atol=1e-6)
    assert np.linalg.norm(plain[1] - by_autodiff[1]) < 1e-4 * np.linalg.norm(by_autodiff[1])
    assert plain[0].gradient_norm == pytest.approx(np.linalg.norm(plain[1]), rel=1e-3)


@pytest.mark.parametrize("relation", ["dot", "centred", "cosine"])
def test_the_objective_is_equation_11_with_unit_free_terms(relation):
    algorithm = autoencoder("rae", optax.sgd(1.0), relation=relation, gram_gradient="literal", **SMALL)
    state = algorithm.init(KEY, X)
    values = state.values

    def equation(params):
        y = algorithm.decode(
            replace(state, params=params), algorithm.encode(replace(state, params=params), X)
        )
        rows = [losses.relate(side, relation, values["mean"]) for side in (X, y)]
        cut = [jnp.where(side @ side.T >= values["cut"] - 1e-5, side @ side.T, 0) for side in rows]
        gram = jnp.mean((cut[0] - cut[1]) ** 2) / values["gram_variance"]
        return 0.6 * jnp.mean((y - X) ** 2) / X.var(axis=0).mean() + 0.4 * gram

    lowered = replace(state, values=values | {"cut": values["cut"] - 1e-5})  # it is one of the similarities
    after, info = jax.jit(algorithm.step)(lowered, KEY, X, alpha=0.4)
    value, gradient = jax.jit(jax.value_and_grad(equation))(state.params)
    assert info.loss == pytest.approx(float(value), rel=1e-4)
    np.testing.assert_allclose(flat(state.params) - flat(after.params), flat(gradient), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("stock", [terms.RECONSTRUCTION, terms.GRAM], ids=["reconstruction", "gram"])
def test_a_wrapped_stock_term_has_its_gradient(stock):
    stock = replace(stock, weight=None)
    info, gradient = loss_and_gradient(Model((stock,)))
    _, rooted = loss_and_gradient(Model((replace(stock, loss=lambda f: jnp.sqrt(stock.loss(f))),)))
    assert np.abs(gradient).max() > 0.01
    np.testing.assert_allclose(rooted, gradient / (2 * np.sqrt(info.loss)), rtol=1e-3, atol=1e-5)


def test_an_edited_loss_is_what_trains(monkeypatch):
    before, stock = loss_and_gradient("rae")[0].terms["gram"], losses.gram_loss
    monkeypatch.setattr(losses, "gram_loss", lambda *arguments, **options: 3 * stock(*arguments, **options))
    with pytest.warns(UserWarning, match="edited"):
        assert loss_and_gradient("rae")[0].terms["gram"] == pytest.approx(3 * float(before), rel=1e-4)


def test_init_and_step_under_vmap_equal_each_run_alone():
    algorithm = autoencoder("rdae", "adam", **SMALL)

    @jax.jit
    def train(quantile, noise, rate):
        def step(state, key):
            return algorithm.step(state, key, X[:8], noise=noise, learning_rate=rate)

        return jax.lax.scan(step, algorithm.init(KEY, X, quantile=quantile), jax.random.split(KEY, 6))

    numbers = np.float32([[0.2, 0.8], [0.0, 0.5], [0.01, 0.03]])
    states, infos = jax.vmap(train)(*numbers)
    alone, info = train(*numbers[:, 1])
    np.testing.assert_allclose(flat(jax.tree.map(lambda a: a[1], states)), flat(alone), rtol=1e-3, atol=1e-5)
    assert not np.allclose(infos.loss[0], info.loss)
    assert alone.time == pytest.approx(6 * 8 / 24)


@pytest.mark.parametrize(
    "optimizer",
    [optax.lbfgs(), optax.noisy_sgd(0.05, key=0), optax.chain(optax.clip(1.0), optax.lion(1e-2))],
    ids=["line search", "with a key", "chain"],
)
def test_any_optax_optimizer_descends(optimizer):
    algorithm = autoencoder("bae", optimizer, **SMALL)
    _, infos = jax.lax.scan(lambda s, _: algorithm.step(s, KEY, X), algorithm.init(KEY, X), length=40)
    assert infos.loss[-1] < 0.8 * infos.loss[0]


def test_the_trainer_runs_this_same_step(weights):
    settings = SMALL | {"schedule": "constant", "learning_rate": 0.01, "relation": "dot", "alpha": 0.2}
    study = relae_jax.Study(data=X, model="rae", all_rows=True, scaling="none", epochs=5, **settings)
    results = relae_jax.train(study.replace(quantile=0), progress=False)
    algorithm = autoencoder("rae", quantile=0, **settings)
    state = algorithm.init(jax.random.fold_in(jax.random.fold_in(KEY, 0), 0), X)
    state, _ = jax.lax.scan(lambda s, _: algorithm.step(s, KEY, X), state, length=5)
    np.testing.assert_allclose(flat(state.params), weights(results), rtol=1e-3, atol=1e-3)


def test_clipping_bounds_the_update_and_adamw_decays_only_matrices():
    _, clipped = loss_and_gradient("bae", clip_norm=0.01)
    assert np.linalg.norm(clipped) == pytest.approx(0.01, rel=1e-2)
    algorithm = autoencoder(Model((Term("nothing", lambda forward: 0.0),)), "adamw", **SMALL)
    state = algorithm.init(KEY, X)
    after, _ = algorithm.step(state, KEY, X, learning_rate=0.1, weight_decay=2.0)
    for old, new in zip(*map(jax.tree.leaves, (state.params, after.params)), strict=True):
        np.testing.assert_allclose(new, old * (0.8 if old.ndim > 1 else 1), rtol=1e-5)


def test_an_adversary_trains_on_its_own_loss_alone():
    term = Term(
        "rival",
        lambda forward: forward.own["w"] * forward.code.sum(),
        init=lambda key, architecture: {"w": 1.0},
        own_loss=lambda forward: (forward.own["w"] - 5) ** 2 + 100 * forward.code.sum(),
        optimizer=lambda rival_rate: optax.sgd(rival_rate),
        settings=("rival_rate",),
    )
    algorithm = autoencoder(Model((term,)), optax.sgd(1.0), rival_rate=0.25, **SMALL)
    state = algorithm.init(KEY, X)
    after, info = algorithm.step(state, KEY, X)
    assert after.params["terms"]["rival"]["w"] == 3 and "rival_own" in info.terms
    np.testing.assert_allclose(after.params["layers"]["encoder_bias_1"], -len(X))


def test_a_term_keeps_state_and_gets_its_own_key_and_the_time():
    def remembering(name):
        start = {"draw": 0.0, "time": 0.0, "steps": 0}
        return Term(
            name,
            state=lambda key, architecture: start,
            update=lambda f: {
                "draw": jax.random.normal(f.key),
                "time": f.time,
                "steps": f.state["steps"] + 1,
            },
        )

    algorithm = autoencoder(models.BAE.add(remembering("a")).add(remembering("b")), **SMALL)
    state, step = algorithm.init(KEY, X), jax.jit(algorithm.step)
    first, _ = step(state, KEY, X[:12])
    second = step(first, jax.random.key(1), X[:12])[0].buffers["terms"]
    assert (second["a"]["time"], second["a"]["steps"]) == (0.5, 2)
    assert len({float(s["draw"]) for s in (first.buffers["terms"]["a"], second["a"], second["b"])}) == 3


def test_a_term_can_keep_a_moving_average_of_the_network():
    def follow(forward):
        return optax.incremental_update(
            {name: forward.params[name] for name in forward.state}, forward.state, 0.5
        )

    def gap(forward):
        return jnp.mean(
            (forward.code - forward.network.encode(forward.params | forward.state, forward.x)) ** 2
        )

    teacher = Term("teacher", gap, state=lambda key, architecture, params: params, update=follow)
    algorithm = autoencoder(models.BAE.add(teacher), optax.sgd(0.1), **SMALL)
    _, infos = jax.lax.scan(lambda s, _: algorithm.step(s, KEY, X), algorithm.init(KEY, X), length=3)
    assert infos.terms["teacher"][0] < 1e-12 and infos.terms["teacher"][1] > 1e-6


def test_any_weight_follows_its_schedule():
    model = models.get_model("rae").with_schedule("alpha", optax.linear_schedule(0, 1, 4))
    algorithm = autoencoder(model, alpha=0.8, **SMALL)
    _, info = algorithm.step(replace(algorithm.init(KEY, X), time=1.0), KEY, X)
    assert info.loss == pytest.approx(
        float(0.8 * info.terms["reconstruction"] + 0.2 * info.terms["gram"]), rel=1e-5
    )


@pytest.mark.parametrize("model", ["cae", "vae+contraction"])
@pytest.mark.parametrize("hidden", [(), (5,)])
def test_contraction_is_that_of_the_encoder_with_sigmoid_activations(model, hidden):
    algorithm = autoencoder(model, activation="sigmoid", hidden=hidden, latent=3, units="literal")
    state = algorithm.init(KEY, X)
    jacobians = jax.vmap(jax.jacobian(lambda row: algorithm.encode(state, row[None])))(X)
    info = jax.jit(algorithm.step)(state, KEY, X)[1]
    assert info.terms["contraction"] == pytest.approx(float(jnp.sum(jacobians**2)), rel=1e-4)


def test_dropout_and_batch_norm_act_in_training_alone():
    class Encoder(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(x)
            return nn.Dense(3)(nn.Dropout(0.5)(x))

    relae_jax.register_network("mine", lambda a: Encoder(), lambda a: nn.Dense(a.features))
    for algorithm in autoencoder("bae", dropout=0.5, **SMALL), autoencoder("bae", network="mine", latent=3):
        state, step = algorithm.init(KEY, X), jax.jit(algorithm.step)
        (after, first), (_, second) = step(state, KEY, X), step(state, jax.random.key(1), X)
        assert first.loss != second.loss
        np.testing.assert_allclose(algorithm.encode(after, X[:1]), algorithm.encode(after, X)[:1], atol=1e-6)
    np.testing.assert_allclose(flat(after.buffers)[:6], X.mean(axis=0) / 2, rtol=1e-5)


def fitting(name, term="mine"):
    return Term(term, lambda forward: 0.0, fit=lambda sample, settings: {name: 2.0})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: autoencoder(models.BAE.add(fitting("variance"))).init(KEY, X), "belongs to the statistics"),
        (
            lambda: autoencoder(models.get_model("rae").add(fitting("alpha"))).init(KEY, X),
            "belongs to a setting",
        ),
        (
            lambda: autoencoder(models.get_model("rae").add(fitting("cut"))).init(KEY, X),
            "belongs to term 'gram'",
        ),
        (
            lambda: relae_jax.register_model("m", models.BAE.add(Term("t", len, "mean")), mean=1.0),
            "a statistic",
        ),
        (
            lambda: relae_jax.register_model("m", models.BAE.add(Term("t", len, "status")), status=1.0),
            "cannot be",
        ),
        (lambda: relae_jax.register_corruption("noise", len), "built-in"),
        (lambda: autoencoder(replace(models.BAE, corruptions=("salt",))), "unknown corruption 'salt'"),
        (lambda: autoencoder(loss="hubert"), "unknown loss"),
        (lambda: relae_jax.Study(optimizer="adamm"), "did you mean 'adam'"),
        (lambda: autoencoder("bae", optax.sgd(1.0), learning_rate=0.1), "learning_rate has no effect"),
        (lambda: (a := autoencoder()).step(a.init(KEY, X), KEY, X, quantile=0.9), "set in `init`"),
        (lambda: (a := autoencoder()).step(a.init(KEY, X), KEY, X, latent=3), "latent is static"),
        (lambda: (a := autoencoder()).step(a.init(KEY, X), KEY, X[:, :5]), "takes 6 values a row"),
        (lambda: (a := autoencoder("dae", warp=0.1)).step(a.init(KEY, X), KEY, X), "warp.* needs images"),
        (lambda: (a := autoencoder("dae", colour=0.1)).step(a.init(KEY, X), KEY, X), "colour needs images"),
        (
            lambda: (a := autoencoder("bae+quiet", partner_warp=0.1, **SMALL)).step(a.init(KEY, X), KEY, X),
            "partner_warp needs images",
        ),
        (lambda: autoencoder(network="conv").init(KEY, X), "conv network needs images"),
        (lambda: autoencoder(latent=10**400), "latent must be a whole number"),
        (lambda: loss_and_gradient(Model((Term("t", lambda f: f.code),))), "must give one number"),
        (lambda: loss_and_gradient(Model((Term("t", lambda f: f.y.sum()),))), "reads labels"),
        (
            lambda: loss_and_gradient(Model((Term("t", lambda f: f.values["gap"]),))),
            "no value is called 'gap'",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_the_step_promotes_no_type_silently():
    algorithm = autoencoder("rae", optax.sgd(0.1), precision="bfloat16", **SMALL)
    state = algorithm.init(KEY, X)
    with jax.numpy_dtype_promotion("strict"):
        arguments = state, KEY, Batch(jnp.asarray(X[:, None]))
        after, _ = jax.eval_shape(
            lambda *a: algorithm.update(*a, Values(state.values, algorithm.settings)), *arguments
        )
    assert {leaf.dtype.name for leaf in jax.tree.leaves(after.params)} == {"float32"}


@pytest.mark.slow
def test_the_library_leaves_the_callers_compilation_cache_alone(tmp_path, monkeypatch):
    script = """import jax, numpy, relae_jax
relae_jax.RelationalAutoencoder(2, model="bae", epochs=1).fit(numpy.eye(9)).save("m.safetensors")
relae_jax.load("m.safetensors").encode(numpy.eye(9))
assert jax.config.jax_compilation_cache_dir is None"""
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
