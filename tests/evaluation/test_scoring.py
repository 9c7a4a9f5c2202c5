from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import manifold, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from relae_jax.data.dataset import Dataset
from relae_jax.errors import InputError
from relae_jax.evaluation import coders, labels, neighbourhoods, predictions, scoring
from relae_jax.evaluation.scoring import probe_scores, score_stack
from relae_jax.losses import gaussian_wasserstein
from relae_jax.metrics import ALL


@pytest.fixture(scope="module")
def scores(linear_stack, digits_fold):
    return score_stack(linear_stack(3), digits_fold, "all")


@pytest.mark.parametrize(("prefix", "split"), [("", "held_out"), ("val_", "validation")])
def test_every_metric_matches_a_direct_computation(prefix, split, scores, linear_stack, digits_fold):
    axes, rows = linear_stack(3).axes[1].astype(float), getattr(digits_fold, split)
    x, y, train = (
        rows.features().astype(float),
        rows.y,
        (digits_fold.train.features() @ axes, digits_fold.train.y),
    )
    z, x_hat = x @ axes, x @ axes @ axes.T
    probe = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=1000)).fit(*train)
    before, after = (NearestNeighbors(n_neighbors=10).fit(a).kneighbors()[1] for a in (x, z))
    to_centres = cdist(z, [train[0][train[1] == c].mean(axis=0) for c in range(10)])
    own = to_centres[np.arange(len(y)), y]
    other = np.array([np.delete(row, c).min() for row, c in zip(to_centres, y, strict=True)])
    expected = {
        "mse": np.mean((x - x_hat) ** 2),
        "error": 1 - probe.score(z, y),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, probe.predict(z)),
        "auc": metrics.roc_auc_score(y, probe.predict_proba(z), multi_class="ovr"),
        "recall_at_10": np.mean([len(set(a) & set(b)) / 10 for a, b in zip(before, after, strict=True)]),
        "margin": np.mean((other - own) / np.maximum(own, other)),
        "knn_accuracy": KNeighborsClassifier().fit(*train).score(z, y),
        "trustworthiness": manifold.trustworthiness(x, z, n_neighbors=10),
        "continuity": manifold.trustworthiness(z, x, n_neighbors=10),
        "gram_error": np.mean((x @ x.T - x_hat @ x_hat.T) ** 2),
        "wasserstein": float(gaussian_wasserstein(x, x_hat)),
    }
    assert set(expected) == set(ALL) - {"r2", "rmse"}
    assert {name: scores[prefix + name][1] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_chunks_and_blocks_change_nothing_and_nan_stays_in_its_run(
    scores, linear_stack, digits_fold, monkeypatch
):
    monkeypatch.setattr(scoring, "CHUNK_VALUES", 1)
    monkeypatch.setattr(coders, "NETWORK_ROWS", 50)
    stack = linear_stack(3)
    stack.axes[0] = np.nan
    for name, values in score_stack(stack, digits_fold, "all").items():
        assert np.isnan(values[0])
        np.testing.assert_allclose(values[1:], scores[name][1:], rtol=1e-3)


def test_validation_scores_never_read_held_out_rows(scores, linear_stack, digits_fold):
    blind = replace(digits_fold, held_out=None)
    found = score_stack(linear_stack(3), blind, ("error",), ("validation",))
    assert list(found) == ["val_error"]
    np.testing.assert_array_equal(found["val_error"], scores["val_error"])
    found = score_stack(
        linear_stack(3), replace(blind, train=replace(blind.train, indices=None)), ("mse",), ("validation",)
    )
    np.testing.assert_array_equal(found["val_mse"], scores["val_mse"])


def test_new_weights_are_not_traced_again(scores, linear_stack, digits_fold, monkeypatch):
    stack = linear_stack(3)
    stack.axes *= 2
    monkeypatch.setattr(type(stack), "encode", None)
    monkeypatch.setattr(type(stack), "decode", None)
    assert (score_stack(stack, digits_fold, ("mse", "error"))["mse"] > scores["mse"]).all()


def test_classes_missing_from_either_side(linear_stack, fold_of, digits):
    x, y = digits[0], np.array(list("abcdefghij"))[digits[1]]
    test_y = np.where(y[360:480] == "a", "new", y[360:480])
    fold = fold_of(x[:360], y[:360], test=(x[360:480], test_y))
    found, scores = probe_scores(linear_stack(1), fold), score_stack(linear_stack(1), fold)
    assert found.classes == [*"abcdefghij", "new"]
    np.testing.assert_array_equal(np.array(found.classes)[found.labels], test_y)
    areas = [metrics.roc_auc_score(found.labels == c, found.probabilities[:, c]) for c in range(1, 11)]
    assert scores["auc"][0] == pytest.approx(np.mean(areas))
    assert scores["error"][0] == np.mean(found.probabilities.argmax(axis=1) != found.labels)
    false, true = predictions.roc_curve(found.labels, found.probabilities)
    assert np.trapezoid(true, false) == pytest.approx(np.mean(areas))


def test_regression_passes_over_missing_targets(linear_stack, fold_of, digits):
    stack, x = linear_stack(1), digits[0]
    y = x @ stack.axes[0, :, 0]
    y[::7] = np.nan
    scores = score_stack(stack, fold_of(x, y, "regression", scaling="none"))
    assert list(scores) == ["mse", "r2", "rmse", "recall_at_10"]
    assert scores["r2"][0] > 0.999 and scores["rmse"][0] < 0.02 * np.nanstd(y)


def test_no_labels_and_few_rows(linear_stack, fold_of, digits):
    scores = score_stack(linear_stack(1), fold_of(digits[0][:75]), "all")
    assert {name for name in scores if np.isfinite(scores[name][0])} == {
        "mse",
        "recall_at_10",
        "gram_error",
        "wasserstein",
    }
    assert "error" not in scores and np.isnan(scores["trustworthiness"][0])


def test_unlabelled_test_split_still_has_validation_scores(linear_stack, digits_fold):
    held_out = replace(digits_fold.held_out, dataset=Dataset(digits_fold.train.dataset.x))
    assert list(score_stack(linear_stack(3), replace(digits_fold, held_out=held_out), "error")) == [
        "val_error"
    ]


def test_a_probe_on_too_many_values_takes_a_sample(digits_fold, monkeypatch):
    monkeypatch.setattr(labels, "FIT_VALUES", 6400)
    found = labels.Labels(digits_fold.train, 64)
    assert len(found.positions) == 100
    np.testing.assert_array_equal(found.classes[found.train], digits_fold.train.y[found.positions])


def test_trustworthiness_in_blocks(digits, monkeypatch):
    monkeypatch.setattr(neighbourhoods, "RANKED_PAIRS", 128 * 50)
    x = digits[0][:120]
    z = x[:, 20:28]
    assert neighbourhoods.trustworthiness(x, z) == pytest.approx(
        manifold.trustworthiness(x, z, n_neighbors=10)
    )
    assert neighbourhoods.recall_at_k(x, 3 * x) == 1
    assert neighbourhoods.continuity(x, 0 * z) < 0.6  # ties do not flatter a collapsed code


def test_refusals(linear_stack, digits_fold):
    with pytest.raises(InputError, match="k = 5 does not suit 7 rows"):
        neighbourhoods.trustworthiness(np.eye(7), np.eye(7), k=5)
    with pytest.raises(InputError, match="did you mean 'margin'"):
        score_stack(linear_stack(1), digits_fold, ("margn",))
