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
from relae_jax.data.folds import Rows
from relae_jax.data.preprocessing import Preprocessor
from relae_jax.errors import InputError
from relae_jax.evaluation import batching, encoders, labels, neighbourhoods, predictions
from relae_jax.evaluation.baselines import BASELINES, score_baseline
from relae_jax.evaluation.outputs import Inputs
from relae_jax.evaluation.scoring import probe_scores, score_stack, scoring_jobs, validation_cost
from relae_jax.host.device import Policy, use_policy
from relae_jax.losses import gaussian_wasserstein
from relae_jax.metrics import BUILT_IN, DEFAULT, find


@pytest.fixture(scope="module")
def scores(linear_stack, digits_fold):
    return score_stack(linear_stack(3), digits_fold, BUILT_IN)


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
        "knn10_accuracy": KNeighborsClassifier(10).fit(*train).score(z, y),
        "trustworthiness": manifold.trustworthiness(x, z, n_neighbors=10),
        "continuity": manifold.trustworthiness(z, x, n_neighbors=10),
        "gram_error": np.mean((x @ x.T - x_hat @ x_hat.T) ** 2),
        "wasserstein": float(gaussian_wasserstein(x, x_hat)),
    }
    assert set(expected) == set(BUILT_IN) - {"r2", "rmse", "elbo", "triplets"}
    assert {name: scores[prefix + name][1] for name in expected} == pytest.approx(expected, rel=1e-3)
    near, kept = cdist(x, x), cdist(z, z)
    agree = (near[:, :, None] < near[:, None]) == (kept[:, :, None] < kept[:, None])
    i, j, k = np.indices(agree.shape)
    assert scores[prefix + "triplets"][1] == pytest.approx(
        agree[(i != j) & (i != k) & (j != k)].mean(), abs=0.01
    )


@pytest.mark.parametrize("machine", [Policy("cpu", cores=2), Policy("gpu")], ids=["two cores", "accelerator"])
def test_chunks_and_blocks_change_nothing_and_nan_stays_in_its_run(
    machine, scores, linear_stack, digits_fold, monkeypatch
):
    if machine.on_cpu:  # a chunk for each run, and rows that are read again for each use
        monkeypatch.setattr(batching, "CPU_VALUES", 1)
        monkeypatch.setattr(encoders, "NETWORK_ROWS", 50)
        monkeypatch.setattr("relae_jax.evaluation.outputs.KEPT_VALUES", 1)
    stack = linear_stack(3)
    stack.axes[0] = np.nan
    with use_policy(machine):
        found = score_stack(stack, digits_fold, BUILT_IN)
    assert list(found) == list(scores)
    for name, values in found.items():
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
    assert list(scores) == ["r2", "rmse", "mse", "recall_at_10"]
    assert scores["r2"][0] > 0.999 and scores["rmse"][0] < 0.02 * np.nanstd(y)


def test_no_labels_and_few_rows(linear_stack, fold_of, digits):
    scores = score_stack(linear_stack(1), fold_of(digits[0][:75]), BUILT_IN)
    assert {name for name in scores if np.isfinite(scores[name][0])} == {
        "mse",
        "recall_at_10",
        "triplets",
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
    assert [neighbourhoods.triplet_accuracy(x, codes) for codes in (3 * x, 0 * z)] == [1, 0.5]


def test_an_accelerator_scores_a_large_sweep_in_few_chunks(linear_stack, digits_fold):
    """51 runs of the size of the MNIST sweep's."""
    rows = Rows(
        Dataset(np.broadcast_to(0.0, (60_000, 784)), np.arange(60_000) % 10, "classification"),
        np.arange(54_000),
        None,
    )
    rows = replace(rows, preprocessor=Preprocessor(np.arange(784), np.array([False])))
    fold = replace(digits_fold, train=rows, held_out=replace(rows, indices=np.arange(6000)))
    stack = linear_stack(1, 784, 64)[np.zeros(51, int)]
    with use_policy(Policy("gpu")):
        assert len(scoring_jobs(stack, Inputs(fold), DEFAULT, ["held_out"])) <= 2
    with use_policy(Policy("cpu", cores=2)):
        assert len(scoring_jobs(stack, Inputs(fold), DEFAULT, ["held_out"])) == 51


def test_unlabelled_rows_count_only_where_no_label_is_needed(linear_stack, digits_fold):
    dataset = digits_fold.train.dataset
    unlabelled = np.arange(len(dataset)) % 3 == 0

    def fold(data, keep):
        parts = {name: getattr(digits_fold, name) for name in ("train", "validation", "held_out")}
        kept = {
            name: replace(r, dataset=data, indices=r.indices[keep[r.indices]]) for name, r in parts.items()
        }
        return replace(digits_fold, **kept)

    partly = replace(dataset, y=np.where(unlabelled, -1, dataset.y), unlabelled=unlabelled)
    folds = fold(partly, np.ones(len(dataset), bool)), fold(dataset, ~unlabelled), digits_fold
    found, without, whole = (score_stack(linear_stack(1), each, BUILT_IN) for each in folds)
    for column, values in found.items():
        assert values == pytest.approx((without if find(column).uses_labels else whole)[column]), column
    assert -1 not in probe_scores(linear_stack(1), folds[0]).classes
    assert score_baseline("lda", folds[0], 4, "error") == score_baseline("lda", folds[1], 4, "error")


def test_one_class_gives_no_classification_score(linear_stack, fold_of, digits):
    fold = fold_of(digits[0], np.zeros(600, int), validation=0.25)
    assert not any(find(column).uses_labels for column in score_stack(linear_stack(1), fold, BUILT_IN))
    assert np.isnan(validation_cost(linear_stack(1), fold, "error")).all()
    assert not BASELINES["lda"].suits(fold)


def test_a_variational_run_has_the_mean_of_its_rows_bounds(scores, linear_stack, digits_fold, monkeypatch):
    stack = linear_stack(3)
    monkeypatch.setattr(type(stack), "variational", True)
    expected = 1 - np.square(digits_fold.held_out.features() @ stack.axes).sum(axis=2).mean(axis=1)
    assert score_stack(stack, digits_fold)["elbo"] == pytest.approx(expected, rel=1e-4)
    assert "elbo" not in scores


def test_refusals(linear_stack, digits_fold):
    with pytest.raises(InputError, match="k = 5 does not suit 7 rows"):
        neighbourhoods.trustworthiness(np.eye(7), np.eye(7), k=5)
    with pytest.raises(InputError, match="did you mean 'margin'"):
        score_stack(linear_stack(1), digits_fold, ("margn",))
