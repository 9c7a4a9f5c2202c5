import numpy as np
import pytest
import scipy.sparse

from relae_jax.data.dataset import Dataset
from relae_jax.study.resolving import resolve
from relae_jax.terms import fit_threshold


def defaults(rows, columns, **given):
    return resolve(given, Dataset(np.broadcast_to(0.0, (rows, columns))), 1)[1]


@pytest.mark.parametrize(("rows", "epochs"), [(10, 1000), (640, 100), (20_000, 10), (1_000_000, 1)])
def test_training_length_follows_the_rows(rows, epochs):
    assert defaults(rows, 20)["epochs"] == epochs


def test_the_hidden_layer_is_never_narrower_than_the_code():
    assert defaults(100, 900, latent=200)["hidden"] == (400,)


@pytest.mark.parametrize("given", [{"loss": "cross-entropy"}, {"output": "sigmoid"}])
def test_a_bounded_output_gets_inputs_in_its_range(given):
    assert defaults(100, 20, **given)["scaling"] == "auto"


def test_the_gram_term_stays_near_one_on_nearly_orthogonal_rows():
    x = scipy.sparse.random(128, 5000, 0.005, random_state=0).toarray().astype(np.float32)
    fitted = fit_threshold(x, {"relation": "centred", "quantile": 0.5, "threshold": None})
    gram = (x - x.mean(axis=0)) @ (x - x.mean(axis=0)).T
    constant_error = np.where(gram >= fitted["cut"], gram, 0).var()
    assert 0.5 < constant_error / fitted["gram_variance"] < 2
