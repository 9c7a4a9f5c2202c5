import jax
import numpy as np
import pytest

from relae_jax import Study, train
from relae_jax.networks.architecture import Architecture
from relae_jax.networks.convolutional import level_shapes, overlay, patches
from relae_jax.networks.network import Network


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def convolve(x, kernel, stride):
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), [(1, 1)] * 2, dimension_numbers=layout)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [(8, 5), (1, 2)])
def test_patches_times_a_matrix_is_a_convolution(size, stride):
    x, kernel = normal(2, *size, 3), normal(3, 3, 3, 4)
    ours = jax.jit(patches, static_argnums=1)(x, stride) @ kernel.reshape(27, 4)
    np.testing.assert_allclose(ours, convolve(x, kernel, stride), atol=1e-4)


def test_overlay_is_the_transposed_convolution():
    x, kernel, y = normal(2, 7, 6, 3), normal(3, 3, 3, 4), normal(2, 4, 3, 4)
    (expected,) = jax.vjp(lambda x: convolve(x, kernel, 2), x)[1](y)
    np.testing.assert_allclose(overlay(y @ kernel.reshape(27, 4).T, (7, 6, 3)), expected, atol=1e-4)


def test_a_new_width_halves_the_image_and_a_repeated_one_does_not():
    shapes = level_shapes(Architecture("conv", (28, 9, 3), (3, 8, 8, 16), 4))
    assert shapes == [(28, 9, 3), (14, 5, 3), (7, 3, 8), (7, 3, 8), (4, 2, 16)]


@pytest.mark.parametrize(
    ("shape", "hidden"),
    [((13, 6, 3), (4, 4, 8)), ((1, 1, 4), (4, 2)), ((2, 3, 1), (2, 3, 4, 5)), ((5, 5, 1), ())],
)
def test_any_image_size_comes_back_whole(shape, hidden):
    network = Network.named(Architecture("conv", shape, hidden, 3, variational=True))

    def round_trip(x):
        params = network.init(jax.random.key(0), {"mean": x[0]})
        return network.decode(params, network.encode(params, x))

    x = normal(5, np.prod(shape))
    assert jax.eval_shape(round_trip, x).shape == x.shape


def test_a_convolutional_knn_rae_learns_digits():
    settings = {"model": "knn-rae", "network": "conv", "hidden": (8, 16, 16), "latent": 8, "shift": 0.5}
    study = Study(data="digits", **settings, noise=0.2, learning_rate=0.01, epochs=15, batch_size=64)
    curves = train(study, progress=False).curves.pivot(index="epoch", columns="term", values="value")
    assert curves["reconstruction"].iloc[-1] < 0.6  # the mean image scores 1
    assert curves["contrast"].iloc[-1] < 0.7 * curves["contrast"].iloc[0]
