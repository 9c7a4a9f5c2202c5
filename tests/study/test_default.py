"""The method that a run gets when it names no model."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.decomposition import PCA

import relae_jax
from relae_jax import Dataset, RelationalAutoencoder, Study, evaluate, refit, train
from relae_jax.data.folds import make_folds
from relae_jax.evaluation.neighbourhoods import recall_at_k
from relae_jax.study.aside import with_rows_aside
from relae_jax.study.recipe import FEATURES, MAP, SMALL
from relae_jax.study.resolving import resolve
from relae_jax.training.guard import Guard

RANDOM = np.random.default_rng(0)
CURVED = np.sin(RANDOM.uniform(-1, 1, (400, 4)) @ RANDOM.normal(0, 1.2, (4, 24)) + RANDOM.uniform(0, 6, 24))
STUDY = Study(data=CURVED, latent=5, hidden=(32,), epochs=24, check_every=6, decay_epochs=24)


def settings(shape, version=2, **given):
    return resolve({"all_rows": True} | given, Dataset(np.broadcast_to(0.0, shape)), version)[1]


def trained(out=None, **changes):
    return train(STUDY.replace(**changes), out, progress=False)


@pytest.fixture(scope="module")
def results():
    return trained()


@pytest.mark.parametrize(
    ("shape", "given", "model", "quiet_units"),
    [
        ((500, 300), {}, SMALL, 0),
        ((5000, 95), {}, SMALL, 0),
        ((5000, 96), {}, FEATURES, 2),
        ((5000, 300), {}, FEATURES, 2),
        ((60_000, 28, 28, 1), {}, FEATURES, 8),
        ((60_000, 784), {"latent": 32}, FEATURES, 8),
        ((500, 300), {"latent": 3}, MAP, 3),
        ((500, 5), {}, SMALL, 0),
        ((500, 300), {"neighbours": 8}, FEATURES, 2),
    ],
)
def test_the_model_follows_rows_columns_and_code(shape, given, model, quiet_units):
    found = settings(shape, **given)
    assert (found["model"], found["quiet_units"], found["network"]) == (model, quiet_units, "pca")


@pytest.mark.parametrize(
    "given",
    [{"model": "rae"}, {"tied": True}, {"loss": "poisson"}, {"loss": "cross-entropy"}, {"kernel": "cosine"}],
)
def test_a_named_model_and_what_pca_cannot_start_keep_the_plain_defaults(given):
    plain = settings((500, 30), version=1, **given) | {"precision": "auto", "gram_gradient": "reviving"}
    assert settings((500, 30), **given) == plain and plain["network"] == "dense" and not plain["guard"]


def test_a_version_1_study_keeps_its_default():
    assert settings((500, 30), version=1)["model"] == "knn-rae+relational+weight-decay"


def test_it_beats_pca_on_curved_rows(results):
    table = evaluate(results, progress=False).table.set_index("model")
    assert table.loc[SMALL, "mse"] < 0.8 * table.loc["pca", "mse"]
    assert table.loc[SMALL, "recall_at_10"] > table.loc["pca", "recall_at_10"]
    assert "gram" not in set(results.curves["term"])


def test_training_that_does_harm_leaves_the_pca_of_all_training_rows():
    results = trained(noise=30)
    x = CURVED[results.fold(0).train.indices]
    code, expected = results.model().encode(x), PCA(5).fit_transform(x)
    assert results.table["kept_epoch"][0] == 0
    np.testing.assert_allclose(code / code.std(), expected / expected.std(), atol=1e-3)
    assert refit(results, progress=False).settings["guard"]


def test_every_number_changes_the_model(results, weights):
    changes = [{"alpha": 0.5}, {"alpha": 1}, {"noise": 0.2}, {"weight_decay": 0}, {"perplexity": 5}, {}]
    swept = trained(runs=changes)
    vectors = np.array([weights(swept, run) for run in range(len(changes))])
    assert len(np.unique(vectors.round(2), axis=0)) == len(changes)
    np.testing.assert_allclose(vectors[-1], weights(results), atol=2e-3)
    assert swept.table["kept_epoch"][:2].tolist() == [24, 24]


def test_a_stored_run_resumes_exactly_and_grows(results, weights, tmp_path):
    trained(tmp_path, epochs=12)
    grown = trained(tmp_path, sweep={"noise": [0, 30]})
    np.testing.assert_array_equal(weights(grown), weights(results))
    assert grown.table["kept_epoch"].tolist() == [results.table["kept_epoch"][0], 0]


def test_keep_best_and_halving_count_the_start():
    choosing = {"validation": 0.1, "keep_best": "mse", "halve_at": [12]}
    table = trained(**choosing, sweep={"noise": [0, 30]}).table
    assert table["status"].tolist() == ["done", "dropped"] and table["kept_epoch"].tolist() == [24, 0]


def test_a_warm_start_is_guarded_too(results, tmp_path):
    results.model().save(tmp_path / "start.safetensors")
    warm = trained(start_from=tmp_path / "start.safetensors", noise=30)
    np.testing.assert_array_equal(warm.model().encode(CURVED), results.model().encode(CURVED))


def test_the_rows_aside_follow_groups_and_not_labels():
    def inner(y):
        data = Dataset(CURVED, y, groups=np.arange(400) // 8)
        return with_rows_aside(
            *make_folds(data, folds=None, validation=0, seed=0, scaling="none", all_rows=True)
        )

    first, second = inner(np.arange(400) % 2), inner(None)
    np.testing.assert_array_equal(first.validation.indices, second.validation.indices)
    assert (len(first.train), len(first.validation)) == (360, 40)
    assert not set(first.train.indices // 8) & set(first.validation.indices // 8)


def test_the_guard_refuses_a_loss_in_either_score(results):
    fold, start = with_rows_aside(results.fold(0)), np.array([[1.0, 0.7]] * 4)
    scores = np.array([[1.0, 0.7], [0.5, 0.7], [0.1, 0.6], [1.01, 0.9]])
    same, better, *worse = Guard(fold, is_map=False).costs(scores, start)
    assert better < same < np.inf and worse == [np.inf, np.inf]
    assert Guard(fold, is_map=True).costs(scores, start).argmin() == 3


def test_quiet_units_are_faint_and_survive_a_file(tmp_path):
    model = trained(quiet_units=1, tower=(16,), epochs=60, decay_epochs=60, guard=False).model()
    model.save(tmp_path / "model.safetensors")
    code = relae_jax.load(tmp_path / "model.safetensors").encode(CURVED)
    np.testing.assert_array_equal(code, model.encode(CURVED))
    assert 0.02 < code[:, -1].std() / code[:, :-1].std() < 0.15


def test_a_warped_partner_changes_the_quiet_units_of_images_only():
    study = Study(data="digits", latent=8, hidden=(16,), tower=(16,), epochs=1, guard=False)
    runs = train(study.replace(sweep={"partner_warp": [0, 0.2]}), progress=False)
    x = relae_jax.load_data("digits").x[:50]
    plain, warped = (runs.model(run).encode(x)[:, -1] for run in (0, 1))
    assert np.abs(plain - warped).mean() > 0.01 * plain.std()
    with pytest.raises(relae_jax.InputError, match="partner_warp needs images"):
        trained(partner_warp=0.1)


def test_a_map_keeps_more_neighbours_than_pca():
    x = relae_jax.load_data("digits").x[:500].reshape(500, -1)
    code = RelationalAutoencoder(2, hidden=(64, 64), batch_size=64, epochs=40).fit_transform(x)
    assert recall_at_k(x, code) > recall_at_k(x, PCA(2).fit_transform(x)) + 0.1


@pytest.mark.parametrize(
    "x", [np.ones((1, 3)), np.ones((20, 3)), scipy.sparse.random(40, 1200, 0.01, "csr", random_state=0)]
)
def test_degenerate_and_wide_rows_get_finite_codes(x):
    estimator = RelationalAutoencoder(4, hidden=(), epochs=1).fit(x)
    assert np.isfinite(estimator.transform(x)).all() and np.isfinite(estimator.loss_curve_).all()
