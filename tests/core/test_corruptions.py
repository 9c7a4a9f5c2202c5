import jax
import jax.numpy as jnp
import numpy as np
import pytest

from relae_jax.core.corruptions import cell_draws, corrupt
from relae_jax.models import get_model

KEY = jax.random.key(0)


def corrupted(x, std=1.0, key=KEY, **strengths):
    run = jax.jit(
        lambda flat, strengths: corrupt(key, flat, x.shape[1:], strengths, strengths | {"std": std})
    )
    return np.asarray(run(x.reshape(len(x), -1), strengths)).reshape(x.shape)


def photographs(n=8):
    return np.random.default_rng(0).random((n, 9, 12, 3), np.float32)


def dots(n=400, side=21):
    images = np.zeros((n, side, side, 1), np.float32)
    images[:, side // 2, side // 2] = 1
    return images


def test_strength_zero_changes_nothing():
    x = photographs()
    np.testing.assert_allclose(corrupted(x, **dict.fromkeys(get_model("dae").strengths, 0.0)), x, atol=1e-6)


@pytest.mark.parametrize("shape", [(2000, 3), (256, 784)])
def test_noise_is_gaussian_in_units_of_the_spread(shape):
    noise = corrupted(np.zeros(shape, np.float32), std=0.5, noise=0.4) / 0.2
    assert noise.mean() == pytest.approx(0, abs=0.04)
    assert noise.std() == pytest.approx(1, abs=0.04)
    assert np.mean(np.abs(noise) > 1.96) == pytest.approx(0.05, abs=0.01)


def test_pooled_draws_are_uncorrelated_between_rows_columns_and_keys():
    draws, again = (cell_draws(jax.random.normal, jax.random.key(seed), (300, 400)) for seed in (0, 1))
    for vectors in (draws, draws.T):
        correlations = np.corrcoef(vectors)[np.triu_indices(len(vectors), 1)]
        assert correlations.std() < 1.2 / np.sqrt(vectors.shape[1])
    assert abs(np.corrcoef(draws.ravel(), again.ravel())[0, 1]) < 0.02


def test_masking_zeroes_its_share_of_cells():
    x = corrupted(np.full((200, 300), 2, np.float32), mask=0.3)
    assert set(np.unique(x)) == {0, 2}
    assert np.mean(x == 0) == pytest.approx(0.3, abs=0.02)


def test_swapped_cells_come_from_the_same_column_of_other_rows():
    x = np.arange(200 * 300, dtype=np.float32).reshape(200, 300)
    donors, columns = np.divmod(corrupted(x, swap=0.25), 300)
    assert (columns == np.arange(300)).all()
    assert np.mean(donors != np.arange(200)[:, None]) == pytest.approx(0.25, abs=0.02)
    assert len(np.unique(donors[0])) > 30


def test_a_single_row_has_nothing_to_swap_with():
    x = np.array([[1, 2, 3]], np.float32)
    np.testing.assert_array_equal(corrupted(x, swap=1.0), x)


def test_shifts_reach_their_bound_in_pixels():
    images = corrupted(dots(), shift=3.0)[..., 0]
    np.testing.assert_allclose(images.sum(axis=(1, 2)), 1, atol=1e-5)
    for axis in (1, 2):
        moved = images.sum(axis=axis) @ (np.arange(21) - 10)
        assert -3.001 < moved.min() < -2.8 and 2.8 < moved.max() < 3.001


def test_warps_fix_the_centre_and_move_the_rest_within_bounds():
    ramp = np.broadcast_to(np.arange(21, dtype=np.float32)[:, None, None], (400, 21, 21, 1))
    change = corrupted(ramp, warp=0.2)[..., 0] - ramp[..., 0]
    np.testing.assert_allclose(change[:, 10, 10], 0, atol=1e-5)
    for pixel in change[:, 15, 10], change[:, 10, 15]:
        assert 0.9 < np.abs(pixel).max() <= 0.2 * 5 + 1e-5


def test_crops_stay_inside_the_image():
    ramp = np.broadcast_to(np.linspace(0, 1, 21, dtype=np.float32)[:, None, None], (400, 21, 21, 1))
    column = corrupted(ramp, crop=0.4)[:, :, 0, 0]
    kept = column[:, -1] - column[:, 0]
    assert 0.6 - 1e-5 <= kept.min() < 0.62 and 0.98 < kept.max() <= 1
    np.testing.assert_allclose(np.diff(column, 2), 0, atol=1e-5)  # a view past the border would flatten


def test_flips_mirror_left_to_right_by_chance():
    x = photographs(400)
    flipped = corrupted(x, flip=0.3)
    same, mirrored = (np.isclose(flipped, y, atol=1e-5).all(axis=(1, 2, 3)) for y in (x, x[:, :, ::-1]))
    assert (same ^ mirrored).all()
    assert mirrored.mean() == pytest.approx(0.3, abs=0.07)


def test_colour_changes_each_image_by_one_map_of_its_pixels():
    x = photographs()
    x[:, 0, 0] = x[:, 5, 7]
    changed = corrupted(x, colour=0.5)
    np.testing.assert_allclose(changed[:, 0, 0], changed[:, 5, 7], atol=1e-6)
    assert (np.abs(changed - x).mean(axis=(1, 2, 3)) > 0.01).all()


def test_a_sweep_of_strengths_shares_one_draw():
    x = jnp.zeros((64, 200))
    weak, strong = jax.vmap(lambda noise: corrupt(KEY, x, (200,), ["noise"], {"noise": noise, "std": 1.0}))(
        jnp.array([1.0, 3.0])
    )
    np.testing.assert_allclose(strong, 3 * weak, rtol=1e-6)
