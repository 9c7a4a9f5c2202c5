from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import relae_jax
from relae_jax import InputError, Term, models
from relae_jax.networks.architecture import Architecture
from relae_jax.networks.network import Network
from relae_jax.study.plan import make_plan
from relae_jax.training.constants import Constants, Fitter


def train(study):
    return relae_jax.train(study, progress=False)


def unexplained(results, run):
    """Held-out squared error over that of the mean row: 1 or more means that the run has collapsed."""
    x, stack = results.fold(run).held_out.features(), results.stack(run)
    return float(np.mean((stack.decode(stack.encode(x))[0] - x) ** 2) / x.var(axis=0).mean())


@pytest.mark.parametrize(
    "model", [*models.MODELS, "ae-wd+relational", "knn-rae+relational+variational+sparsity"]
)
def test_every_model_trains_and_none_collapses(small, model):
    results = train(
        small(model=model, hidden=(32,), epochs=60, learning_rate=5e-3, sweep={"alpha": [0, 0.9]})
    )
    assert set(results.table["status"]) == {"done"}
    assert np.isfinite(results.curves["value"]).all()
    assert max(unexplained(results, 0), unexplained(results, 1)) < 0.8


@pytest.mark.parametrize(
    "settings",
    [
        {
            "tied": True,
            "activation": "sigmoid",
            "hidden": (),
            "optimizer": "sgd",
            "init": "fan-in",
            "learning_rate": 3,
        },
        {
            "tied": True,
            "model": "vae",
            "kl_weight": 0.1,
            "loss": "cross-entropy",
            "optimizer": "momentum",
            "learning_rate": 0.2,
        },
        {"model": "cae", "hidden": (32, 16), "activation": "gelu", "schedule": "linear", "warmup_epochs": 2},
        {"relation": "cosine", "units": "literal", "schedule": "exponential", "precision": "bfloat16"},
    ],
    ids=["paper-1", "tied-vae", "deep-cae", "literal-cosine"],
)
def test_other_protocols_train(small, settings):
    assert unexplained(train(small(**{"epochs": 60, "learning_rate": 1e-2, **settings})), 0) < 0.7


def test_the_default_threshold_is_the_median_similarity(small):
    (group,) = make_plan(small(sweep={"quantile": [0.5, 0.9]})).groups
    x = group.folds[0].train.features()
    similarities = (x @ x.T)[np.triu_indices(len(x), 1)]
    cuts = [values["cut"] for values in Constants(group, Fitter()).varying]
    np.testing.assert_allclose(cuts, np.quantile(similarities, [0.5, 0.9]), rtol=0.01)


def test_curves_hold_each_term_unweighted(small):
    results = train(small(model="rsae", alpha=0.25, weight_decay=1e-3))
    terms = results.curves.pivot(index="epoch", columns="term", values="value")
    total = 0.75 * terms["reconstruction"] + 0.25 * terms["gram"] + 1e-3 * terms["weight_decay"]
    np.testing.assert_allclose(terms["loss"], total, rtol=1e-5)
    assert list(terms.index) == [1, 2, 3, 4]


def test_a_model_holds_only_the_terms_that_it_uses():
    assert [term.name for term in models.get_model("rvae").terms] == ["reconstruction", "kl", "gram"]
    assert [term.complement for term in models.get_model("rvae").terms] == ["alpha", None, None]
    assert "alpha" not in models.get_model("ae-wd").settings


def test_paper_1s_initializer_and_tying():
    a = Architecture("dense", (400,), (), 50, tied=True, init="fan-in", output="sigmoid")
    params = Network.named(a).init(jax.random.key(0), {"mean": jnp.full(400, 0.2)})
    (kernel,) = (leaf for leaf in jax.tree.leaves(params) if leaf.ndim == 2)
    assert 0.049 < np.abs(kernel).max() <= 1 / 20
    np.testing.assert_allclose(jax.nn.sigmoid(params["output_bias"]), 0.2, rtol=1e-5)


def test_pretraining_gives_a_deep_sigmoid_network_a_head_start(small):
    study = small(model="bae", hidden=(48, 32), activation="sigmoid", tied=True, epochs=2, learning_rate=0.02)
    results = train(study.replace(sweep={"pretrain_epochs": [0, 40]}))
    assert unexplained(results, 1) < 0.8 * unexplained(results, 0)
    assert list(results.table["epochs_trained"]) == [2, 2]


def test_bfloat16_is_close_to_float32_and_yields_where_it_would_lose_the_signal(small):
    results = train(small(epochs=20, sweep={"precision": ["float32", "bfloat16"]}))
    assert unexplained(results, 1) == pytest.approx(unexplained(results, 0), rel=0.02)
    assert unexplained(results, 1) != unexplained(results, 0)
    offset = 1000 + np.random.default_rng(0).normal(size=(50, 4))
    assert (
        make_plan(small(data=offset, scaling="none", precision="bfloat16")).runs[0]["precision"] == "highest"
    )


def test_a_users_term_can_be_swept(small):
    l1 = Term("l1", lambda forward: jnp.abs(forward.code).mean(), weight="mine")
    relae_jax.register_model("mine", models.BAE.add(l1), mine=0.0)
    curves = train(small(model="mine", epochs=10, sweep={"mine": [0, 1]})).curves
    free, penalized = curves.query("term == 'l1' and epoch == 10")["value"]
    assert penalized < free / 2
    with pytest.raises(InputError, match="give other a default"):
        relae_jax.register_model("mine", models.BAE.add(replace(l1, weight="other")))


def test_a_users_flax_modules_train_and_reload(small, tmp_path):
    def encoder(a):
        return nn.Sequential(
            [nn.Conv(4, (3, 3)), nn.tanh, lambda h: h.reshape(len(h), -1), nn.Dense(a.encoder_outputs)]
        )

    relae_jax.register_network("mine", encoder, lambda a: nn.Dense(a.features))
    results = relae_jax.train(small(network="mine", model="rvae", epochs=15), tmp_path, progress=False)
    assert unexplained(results, 0) < 0.9
    x = relae_jax.load_data("digits").x[:5]
    np.testing.assert_array_equal(relae_jax.load(tmp_path).model(0).encode(x), results.model(0).encode(x))


def test_rare_large_inputs_do_not_blow_up_a_variational_model():
    x = np.zeros((500, 800), "f")  # each word is in one row, and a few rows hold many words
    x[np.random.default_rng(0).geometric(0.02, 800) % 500, np.arange(800)] = 1
    study = relae_jax.Study(data=x, model="vae", epochs=15, precision="float32", sweep={"seed": [0, 1]})
    last = train(study).curves.query("term == 'reconstruction' and epoch == 15")
    assert last["value"].max() < 1  # that of the mean row
