import logging
from contextlib import contextmanager

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import relae_jax
from relae_jax import InputError, RelationalAutoencoder

X, Y = load_iris(return_X_y=True)


def small(**settings):
    return RelationalAutoencoder(2, **{"hidden": (8,), "epochs": 30, "batch_size": 32} | settings)


@pytest.fixture(scope="module")
def fitted():
    return small(learning_rate=0.02, guard=False).fit(X)


@contextmanager
def compilations(caplog):
    """A list that fills with a line for each program that is compiled, or fetched from the disk cache."""
    found = []
    caplog.clear()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        yield found
    found += [line for line in caplog.messages if line.startswith("Compiling")]


@pytest.mark.slow
@parametrize_with_checks([RelationalAutoencoder(2, hidden=(), epochs=2, batch_size=8)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_is_a_one_run_study(fitted):
    settings = {"hidden": (8,), "epochs": 30, "batch_size": 32, "learning_rate": 0.02, "guard": False}
    study = relae_jax.Study(data=relae_jax.Dataset(X), all_rows=True, latent=2, **settings)
    model = relae_jax.train(study, progress=False).model()
    np.testing.assert_array_equal(fitted.transform(X), model.encode(X))
    assert fitted.model_.settings == model.settings


def test_reconstructs_and_scores(fitted):
    rebuilt = fitted.inverse_transform(fitted.transform(X))
    assert np.mean((rebuilt - X) ** 2) < 0.15 * X.var(axis=0).mean()
    scale = fitted.model_.preprocessor._replace(gain=None).transform
    assert fitted.score(X) == pytest.approx(-np.mean((scale(rebuilt) - scale(X)) ** 2), rel=1e-3)
    assert fitted.score_samples(np.vstack([X, [[4, 4.5, 7, 0]]])).argmin() == len(X)
    assert fitted.n_iter_ == 30 and fitted.loss_curve_[-5:].mean() < fitted.loss_curve_[:5].mean()


def test_the_seed_decides_the_fit_and_y_does_not(fitted):
    np.testing.assert_array_equal(clone(fitted).fit(X, Y).transform(X), fitted.transform(X))
    for seed in (1, np.random.RandomState(0)):
        assert not np.allclose(
            clone(fitted).set_params(random_state=seed).fit_transform(X), fitted.transform(X)
        )


def test_refits_and_transforms_do_not_recompile(fitted, caplog):
    fitted.inverse_transform(fitted.transform(X)), fitted.score(X)
    with compilations(caplog) as found:
        other = small(random_state=3, perplexity=5, learning_rate=0.01, epochs=5, guard=False).fit(
            X[::-1] * 2
        )
        for count in (1, 5, 129, 256, 1000):
            rows = np.resize(X, (count, 4))
            assert other.inverse_transform(other.transform(rows)).shape == (count, 4)
            other.score(rows)
    assert found == []
    with compilations(caplog) as found:
        jax.jit(lambda x: x + 1)(1.0)
    assert len(found) == 1


def test_frames_with_text_categories_and_gaps():
    frame = pd.DataFrame(
        {
            "id": np.arange(150),
            "petal": np.where(np.arange(150) % 10, X[:, 2], np.nan),
            "label": pd.Series(np.array(["a", "b", "c"])[Y]).mask(np.arange(150) % 50 == 7),
            "grade": pd.Categorical(np.array([10, 2, 3])[Y]),
        }
    ).set_axis(np.arange(150) + 1000)
    estimator = small(learning_rate=0.02).set_output(transform="pandas")
    codes = estimator.fit_transform(frame)
    assert [column.name for column in estimator.model_.columns] == list(frame.columns)
    assert list(codes.columns) == list(estimator.get_feature_names_out()) and codes.index.equals(frame.index)
    rebuilt = estimator.inverse_transform(codes)
    assert (
        rebuilt["grade"].dtype == frame["grade"].dtype and (rebuilt["grade"] == frame["grade"]).mean() > 0.95
    )
    assert (rebuilt["label"] == frame["label"]).mean() > 0.95 and rebuilt.notna().all(axis=None)
    assert np.isfinite(estimator.transform(frame.assign(label="unseen", petal=np.nan))).all(axis=None)
    with pytest.raises(ValueError, match="petal"):
        estimator.transform(frame.drop(columns="petal"))


def test_sparse_and_masked_inputs(fitted):
    codes = clone(fitted).fit_transform(scipy.sparse.csc_matrix(X))
    np.testing.assert_allclose(codes, fitted.transform(X), atol=1e-4)
    masked = np.ma.masked_greater(X, 7)
    np.testing.assert_array_equal(fitted.transform(masked), fitted.transform(masked.filled(np.nan)))


@pytest.mark.parametrize("shape", [(6, 6, 3), (3, 6, 6)])
def test_images_keep_their_shape(shape):
    images = np.random.default_rng(0).integers(256, size=(40, *shape), dtype=np.uint8)
    estimator = small(epochs=1).fit(images)
    rebuilt = estimator.inverse_transform(estimator.transform(images))
    assert rebuilt.shape == images.shape and abs(rebuilt.mean() - 128) < 20
    assert estimator.n_features_in_ == 108


def test_any_setting_can_be_searched_in_a_pipeline():
    pipeline = make_pipeline(small(model="rae", weight_decay=0.1), LogisticRegression())
    grid = {"relationalautoencoder__learning_rate": [1e-7, 0.02], "relationalautoencoder__quantile": [0.25]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, Y)
    best = search.best_estimator_[0]
    assert search.best_score_ > 0.8 and best.learning_rate == 0.02
    assert best.model_.settings["quantile"] == 0.25 and best.model_.settings["weight_decay"] == 0.1
    assert "quantile" not in pipeline[0].get_params()


def test_joblib_and_save(fitted, tmp_path):
    codes = fitted.transform(X)
    joblib.dump(fitted, tmp_path / "estimator.joblib")
    np.testing.assert_array_equal(joblib.load(tmp_path / "estimator.joblib").transform(X), codes)
    fitted.save(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(relae_jax.load(tmp_path / "model.safetensors").encode(X), codes)


def test_a_diverged_fit_is_an_error_and_leaves_no_model():
    estimator = small().fit(X).set_params(learning_rate=1e30)
    with pytest.raises(InputError, match=r"diverged.*learning_rate"):
        estimator.fit(X)
    with pytest.raises(NotFittedError):
        estimator.transform(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quantil": 0.5}, "did you mean 'quantile'"),
        ({"latent": 3}, "n_components"),
        ({"label": "0"}, "every column"),
        ({"alpha": 2}, r"alpha must be in \[0, 1\]"),
        ({"model": "rea"}, "unknown model"),
    ],
)
def test_bad_parameters(settings, message):
    with pytest.raises(InputError, match=message):
        small(**settings).fit(X)
    with pytest.raises(InputError, match=message):
        small().set_params(**settings).fit(X)


def test_polars_and_arrow_columns_keep_their_names():
    polars = pytest.importorskip("polars")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"]).assign(
        c=["u", "v"] * 15
    )
    fitted = RelationalAutoencoder(2, epochs=1).fit(polars.from_pandas(frame))
    assert list(fitted.feature_names_in_) == ["a", "b", "c"]
    other = polars.from_pandas(frame.iloc[:, ::-1])
    for table in (other, other.lazy(), other.to_arrow()):
        np.testing.assert_array_equal(fitted.model_.encode(table), fitted.transform(frame))
    scores = fitted.score_samples(frame.iloc[:2].reindex([0, 9]))
    assert np.isnan(scores).tolist() == [False, True]


def test_pixels_on_the_other_scale_are_converted_or_refused():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 4, 4), np.uint8)
    for trained_on in (pixels, pixels / 255):
        model = RelationalAutoencoder(2, epochs=1).fit(trained_on).model_
        for new in (pixels.astype(int).reshape(30, 16), pixels.astype(float), pixels / 255):
            np.testing.assert_allclose(model.encode(new), model.encode(pixels), atol=1e-5)
    with pytest.raises(InputError, match="255"):
        model.encode(pixels * 16.5)
