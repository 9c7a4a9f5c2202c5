import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import TSNE
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

from relae_jax.errors import InputError
from relae_jax.evaluation.baselines import (
    BASELINES,
    BUILT_IN,
    fit_baseline,
    register_baseline,
    score_baseline,
)
from relae_jax.evaluation.baselines.issml import descend, objective_matrix
from relae_jax.evaluation.baselines.itml import solve_itml
from relae_jax.evaluation.baselines.mmd_isomap import classical_scaling, place, target_distances
from relae_jax.evaluation.predictions import knn_accuracy

# UMAP and PaCMAP compile for half a minute, so benchmarks/evaluation.py runs them instead.
QUICK = [name for name in BUILT_IN if not BASELINES[name].extra]
IRIS = load_iris(return_X_y=True)


def test_itml_agrees_with_metric_learn_on_iris():
    # From metric-learn 0.7.0 with scikit-learn 1.5.2, on the pairs below less those of equal rows:
    # ITML(gamma=1, max_iter=100_000, tol=1e-10).fit(pairs, signs, bounds=[0.3, 25]).get_mahalanobis_matrix()
    expected = [
        [0.23459, 0.07968, -0.35099, -0.30979],
        [0.07968, 0.19545, -0.19278, -0.32443],
        [-0.35099, -0.19278, 0.6209, 0.542],
        [-0.30979, -0.32443, 0.542, 0.88553],
    ]
    (x, y), i = IRIS, np.arange(150)
    first, second = np.r_[i, i], np.r_[i // 50 * 50 + (i * 7 + 3) % 50, (i * 11 + 50) % 150]
    factor = solve_itml(x[first] - x[second], y[first] == y[second], upper=0.3, lower=25)
    np.testing.assert_allclose(factor @ factor.T, expected, atol=1e-3)


def test_issml_takes_the_stated_step_and_lowers_its_objective():
    from scipy.linalg import expm, sqrtm

    m = objective_matrix(*IRIS)
    metrics = [factor @ factor.T for factor in (descend(m, steps) for steps in range(21))]
    assert (np.diff([np.trace(a @ m) for a in metrics]) < 0).all()
    assert np.linalg.eigvalsh(metrics[-1]).min() > 0

    m = m @ m  # with no negative slope, steps soon become too short to be clipped
    before, after = (factor @ factor.T for factor in (descend(m, 10), descend(m, 11)))
    root = sqrtm(before)
    np.testing.assert_allclose(after, root @ expm(-root @ m @ root / np.linalg.norm(m, 2)) @ root, atol=1e-9)


def test_mmd_isomap_keeps_geodesics_and_lowers_its_stress():
    angles = np.linspace(0, np.pi, 100)
    arc = np.c_[np.cos(angles), np.sin(angles)]
    targets = target_distances(np.r_[arc, 2 * arc], np.repeat([0, 1], 100))
    assert targets[0, 99] == pytest.approx(np.pi, rel=0.01) and targets[0, 100] > 2
    start = classical_scaling(targets, 2)
    stress = [((cdist(z, z) - targets) ** 2).sum() for z in (start, place(targets, start))]
    assert stress[1] < 0.9 * stress[0]


def accuracy(name, fold, latent):
    embedding = fit_baseline(name, fold, latent)
    train, test = (embedding.encode(rows.features())[0] for rows in (fold.train, fold.held_out))
    return knn_accuracy(train, fold.train.y, test, fold.held_out.y)


@pytest.mark.parametrize("name", ["lda", "itml", "issml", "mmd-isomap"])
def test_labels_separate_what_pca_cannot(name, fold_of):
    random, y = np.random.default_rng(0), np.arange(400) % 2
    x = np.c_[random.normal(size=(400, 2)), y + random.normal(0, 0.1, 400)]
    fold = fold_of(x, y, scaling="none")
    assert accuracy("pca", fold, 1) < 0.65
    assert accuracy(name, fold, 1) > 0.95


@pytest.mark.parametrize("name", QUICK[1:])
def test_baselines_keep_the_digits_apart(name, digits_fold):
    assert accuracy(name, digits_fold, 8) > 0.8


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("case", ["distant blobs and duplicates", "few rows", "equal rows", "one column"])
def test_awkward_data_gives_finite_codes(name, case, fold_of):
    random = np.random.default_rng(0)
    blobs = np.repeat(random.normal(size=(40, 3)) + 100 * (np.arange(40) % 4)[:, None], 3, axis=0)
    x = {
        "few rows": random.normal(size=(8, 30)),
        "equal rows": np.ones((30, 3)),
        "one column": blobs[:, :1],
    }.get(case, blobs)
    fold = fold_of(x, np.arange(len(x)) // 3 % 2)
    embedding = fit_baseline(name, fold, 16)
    codes = embedding.encode(fold.held_out.features())
    assert codes.shape == (1, len(fold.held_out), embedding.latent) and np.isfinite(codes).all()


@pytest.mark.parametrize("name", QUICK)
def test_held_out_rows_do_not_shape_a_baseline(name, fold_of):
    (x, y), fold = IRIS, fold_of(*IRIS)
    other_x, other_y = x.copy(), y.copy()
    other_x[fold.held_out.indices], other_y[fold.held_out.indices] = 9, 0
    changed = replace(
        fold, train=replace(fold.train, dataset=replace(fold.train.dataset, x=other_x, y=other_y))
    )
    codes = [fit_baseline(name, each, 2).encode(fold.train.features()) for each in (fold, changed)]
    np.testing.assert_array_equal(*codes)


def test_pca_and_majority_scores(digits_fold):
    train, x = digits_fold.train.features(), digits_fold.held_out.features()
    pca = PCA(8, svd_solver="full").fit(train)
    expected = np.mean((pca.inverse_transform(pca.transform(x)) - x) ** 2)
    assert score_baseline("pca", digits_fold, 8, "mse")["mse"] == pytest.approx(expected, rel=1e-4)
    majority = score_baseline("majority", digits_fold, 8)
    assert majority["mse"] == pytest.approx(np.mean((x - train.mean(axis=0)) ** 2), rel=1e-4)
    assert (majority["balanced_accuracy"], majority["auc"]) == pytest.approx((0.1, 0.5))


def test_majority_predicts_the_commonest_class(fold_of):
    fold = fold_of(IRIS[0], np.where(np.arange(150) % 10, "pass", "fail"))
    assert score_baseline("majority", fold, 2, "error") == {"error": pytest.approx(0.1)}


@pytest.mark.parametrize(
    "factory", [PCA, PCA(), lambda latent: PCA(latent), lambda n, seed: make_pipeline(PCA(n))]
)
def test_a_registered_transformer_scores_like_the_built_in_one(factory, digits_fold):
    register_baseline("mine", factory)
    assert score_baseline("mine", digits_fold, 8) == pytest.approx(
        score_baseline("pca", digits_fold, 8), rel=1e-3
    )


def test_a_registered_transformer_is_seeded_and_sees_labels_only_if_it_says_so(digits_fold):
    register_baseline("random", GaussianRandomProjection)
    assert score_baseline("random", digits_fold, 8, "mse") == score_baseline("random", digits_fold, 8, "mse")
    register_baseline("kernel", KernelPCA)
    assert not score_baseline("kernel", digits_fold, 8, "mse")
    register_baseline("fisher", LinearDiscriminantAnalysis, uses_labels=True)
    assert accuracy("fisher", digits_fold, 8) > 0.9
    register_baseline("fisher", LinearDiscriminantAnalysis)
    with pytest.raises(ValueError, match="requires y"):
        fit_baseline("fisher", digits_fold, 8)
    register_baseline("tsne", TSNE)
    with pytest.raises(InputError, match="cannot encode held-out rows"):
        fit_baseline("tsne", digits_fold, 2)


@pytest.mark.parametrize("name", ["pca", "rae", "all", "a,b", ""])
def test_a_baseline_needs_a_name_of_its_own(name):
    with pytest.raises(InputError, match="name"):
        register_baseline(name, PCA)


def test_isomap_says_when_its_graph_is_in_pieces(fold_of):
    line = np.linspace(0, 1, 60)[:, None]
    assert fit_baseline("isomap", fold_of(line), 1).note is None
    assert "disconnected" in fit_baseline("isomap", fold_of(np.r_[line, line + 50]), 1).note


def test_refusals(fold_of, monkeypatch):
    with pytest.raises(InputError, match="itml baseline needs class labels"):
        fit_baseline("itml", fold_of(IRIS[0]), 2)
    monkeypatch.setitem(sys.modules, "umap", None)
    with pytest.raises(InputError, match=r"\.\[umap\]"):
        fit_baseline("umap", fold_of(*IRIS), 2)
