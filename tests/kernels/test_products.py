import jax
import jax.numpy as jnp
import numpy as np
import pytest

from relae_jax.kernels.products import CPU_ROUNDED_BY_BITS, dense, einsum


def test_a_large_operand_is_rounded_as_a_small_one():
    random = np.random.default_rng(0)
    x = random.normal(size=CPU_ROUNDED_BY_BITS) * 10.0 ** random.integers(-30, 30, CPU_ROUNDED_BY_BITS)
    ties = [1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8]
    x[:8] = [*ties, 0, np.inf, -np.inf, np.nan, np.finfo("f").max]
    x = jnp.asarray(x, jnp.float32)[:, None]
    product = einsum("ni,io->no", x, jnp.ones((1, 1)), "bfloat16")
    np.testing.assert_array_equal(product, x.astype(jnp.bfloat16).astype(jnp.float32))


@pytest.mark.parametrize("rows", [8, 300])
def test_a_layer_has_the_first_and_second_derivatives_of_a_product(rows):
    random = np.random.default_rng(0)
    x, kernel = (jnp.asarray(random.normal(size=(n, 256)) / 16, jnp.float32) for n in (rows, 64))

    def steepness(kernel, product):
        return jnp.sum(jax.grad(lambda x: jnp.tanh(product(x, kernel)).sum())(x) ** 2)

    ours = jax.grad(steepness)(kernel, lambda x, kernel: dense(x, kernel, "bfloat16", transposed=True))
    exact = jax.grad(steepness)(kernel, lambda x, kernel: jnp.dot(x, kernel.T, precision="highest"))
    assert jnp.linalg.norm(ours - exact) < 0.02 * jnp.linalg.norm(exact)
