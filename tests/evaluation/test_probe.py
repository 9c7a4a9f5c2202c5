from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from relae_jax.evaluation import preconditioners, probe
from relae_jax.evaluation.predictions import softmax
from relae_jax.host.device import Policy, use_policy


@pytest.fixture(params=["compiled", "host", "host, many classes"])
def solver(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(probe, "fit_softmax", partial(probe.fit_softmax, recurring=True))
    if request.param == "host, many classes":
        monkeypatch.setattr(preconditioners, "MOST_BLOCK_VALUES", 0)


def assert_matches_scikit_learn(x, y, train):
    x = x.astype(np.float32)
    peer = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=10_000))
    expected = peer.fit(x[:train].astype(float), y[:train]).predict_proba(x[train:].astype(float))
    found = softmax(probe.fit_softmax(x[None, :train], y[:train])(x[None, train:])[0])
    assert np.abs(found - expected).max() < 0.02
    assert np.mean(found.argmax(axis=1) != expected.argmax(axis=1)) <= 0.005


def test_ten_classes_with_constant_duplicate_and_offset_units(digits, solver):
    x, y = digits[0][:, 18:26].copy(), digits[1]
    x[:, 0], x[:, 1], x[:, 2] = 0.1, x[:, 3], 1e3 + x[:, 2]
    assert_matches_scikit_learn(x, y, 360)


def test_units_that_are_mostly_zero(digits, solver):
    x = digits[0][:, 18:26]
    assert_matches_scikit_learn(np.c_[x[:, :4], x[:, 4:] * (x[:, 4:] > 16.04)], digits[1], 360)


def test_two_unbalanced_classes(digits, solver):
    assert_matches_scikit_learn(digits[0][:, 18:26], (digits[1] == 8).astype(int), 360)


def test_more_units_than_rows(digits, solver):
    wide = np.tanh(digits[0] @ np.random.default_rng(0).normal(size=(64, 400)) / 50)
    assert_matches_scikit_learn(wide, digits[1], 100)


def test_runs_under_vmap_equal_runs_alone_and_nan_stays_in_its_run(digits, solver):
    x, y = digits[0][:360].astype(np.float32), digits[1][:360]
    codes = np.stack([x[:, 18:26], x[:, 26:34], x[:, 34:42], x[:, 42:50]])
    codes[1, 5, 2], codes[2, 7, 1] = np.nan, np.inf
    alone = probe.fit_softmax(codes, y)(codes)
    with use_policy(Policy("gpu")):
        together = probe.fit_softmax(codes, y)(codes)
    assert np.isnan(alone[1:3]).all() and np.isnan(together[1:3]).all()
    np.testing.assert_allclose(softmax(together[::3]), softmax(alone[::3]), atol=0.01, equal_nan=False)


@pytest.mark.parametrize("width", [8, 300])
def test_ridge_matches_scikit_learn(width):
    random = np.random.default_rng(0)
    x = random.normal(3, 2, (120, width)).astype(np.float32)
    y = 1e6 + x[:, :2].astype(float) * [1, 50] + random.normal(size=(120, 2))
    expected = make_pipeline(StandardScaler(), Ridge()).fit(x[:100].astype(float), y[:100]).predict(x[100:])
    np.testing.assert_allclose(
        probe.fit_ridge(x[None, :100], y[:100])(x[None, 100:])[0], expected, atol=0.01, rtol=0
    )


def test_a_narrow_code_is_solved_on_one_blas_thread(monkeypatch):
    """With more, each small product waits for a core that another job may hold."""
    seen, minimize = set(), probe.minimize

    def watched(*problem):
        seen.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return minimize(*problem)

    monkeypatch.setattr(probe, "minimize", watched)
    with threadpool_limits(2, user_api="blas"):
        probe.fit_softmax(
            np.random.default_rng(0).normal(size=(1, 60, 4)).astype(np.float32), np.arange(60) % 3
        )
    assert seen == {1}
