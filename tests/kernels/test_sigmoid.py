import jax
import numpy as np
import pytest

from relae_jax.kernels import sigmoid


@pytest.mark.parametrize("name", ["sigmoid", "silu", "gelu"])
def test_values_and_slopes_are_jaxs(name):
    z = np.float32([*np.linspace(-50, 50, 4001), -1e9, 1e9, np.nan])
    ours, stock = (jax.jit(jax.vmap(jax.value_and_grad(getattr(m, name))))(z) for m in (sigmoid, jax.nn))
    np.testing.assert_allclose(ours[0], stock[0], rtol=1e-5, atol=2e-6)
    np.testing.assert_allclose(ours[1][:-3], stock[1][:-3], atol=1e-5)
