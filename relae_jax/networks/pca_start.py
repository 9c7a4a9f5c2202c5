"""A network that starts as PCA, and learns what PCA misses.

With V the frozen principal axes and c = (x − mean) V,

    code = c[:latent] + f(c),    x̂ = mean + code V[:, :latent]ᵀ + g(code).

f and g start at zero, so weight decay pulls towards PCA. Their outputs are sized by what PCA leaves
unexplained, so one learning rate suits any data. The last `quiet_units` of the code are the contrast's: they
have a deeper net of their own, the tower, and a trained volume. The decoder reads them but cannot move them.
"""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from relae_jax.kernels.products import dense
from relae_jax.losses.gradients import clip_passing_gradient
from relae_jax.networks.architecture import ACTIVATIONS, INITIALIZERS, Architecture
from relae_jax.networks.dense import dropped
from relae_jax.networks.principal import NO_WALL

FROZEN = "pca"
"""The flax collection that holds `frozen_arrays`."""
TOWER_COMPONENTS = 96
"""The tower reads this many leading components, and a row's partners are its neighbours in them."""
MAP_DECODER = (64,)
VOLUME_PACE = 10
"""The volume is exp(pace × a parameter), so that it can fall twentyfold early in training."""


def frozen_arrays(a: Architecture, fitted: Mapping[str, Any]) -> dict[str, Array]:
    """From `principal_components`: the axes, and the factors on each net's inputs and outputs."""
    variances, walls = _lifted_variances(fitted), fitted["pca_walls"]
    spread, room = jnp.sqrt(variances[: a.latent].mean()), jnp.sqrt(fitted["pca_unexplained"])
    if len(a.shape) > 1:  # what bounds some pixels bounds all
        found = jnp.where(jnp.abs(walls) < NO_WALL, walls, jnp.nan)
        outermost = jnp.stack([jnp.nanmin(found[0]), jnp.nanmax(found[1])])[:, None]
        walls = jnp.where(jnp.isnan(found) & ~jnp.isnan(outermost), outermost, walls)

    def balanced(variances: Array, power: float) -> Array:
        """Factors ∝ variance^−power, after which the components have a mean square of 1."""
        factors = (variances / variances[0]) ** -power
        return factors / jnp.sqrt(jnp.mean(factors**2 * variances))

    return {
        "mean": fitted["pca_mean"],
        "axes": fitted["pca_axes"],
        "walls": walls,
        # A variational code starts whitened, as its prior wants it.
        "code_gain": variances[: a.latent] ** -0.5 if a.variational else jnp.ones(a.latent),
        "rest": fitted["pca_variances"][a.latent :].sum() + 1e-3 * a.features * fitted["pca_variance"],
        "encoder_in": 0.6 * balanced(variances, 1 / 8),
        "encoder_out": 0.75 * spread * room,
        "tower_in": 0.5 * balanced(variances[:TOWER_COMPONENTS], 1 / 4),
        "tower_out": 6 * spread,
        "decoder_in": balanced(variances[: a.latent], 1 / 8),
        "decoder_out": 1.5 * jnp.sqrt(fitted["pca_variance"]) * room,
    }


def neighbour_space(x: np.ndarray, fitted: Mapping[str, Any]) -> np.ndarray:
    """Rows (n, features) as the leading components, evened out a little, among which partners are sought.

    The search is by angle. A constant last column, as long as a typical row, makes length count as well.
    """
    variances = _lifted_variances(fitted)[:TOWER_COMPONENTS]
    factors = variances ** -(1 / 8)
    c = (x - fitted["pca_mean"]) @ (fitted["pca_axes"][:, :TOWER_COMPONENTS] * factors)
    return np.pad(c, ((0, 0), (0, 1)), constant_values=np.sqrt(np.sum(factors**2 * variances)))


def _lifted_variances(fitted: Mapping[str, Any]) -> Any:
    """The components' variances, kept above 0 so that they can divide."""
    return fitted["pca_variances"] + 1e-3 * fitted["pca_variance"]


class Correction(nn.Module):
    """A dense net whose output starts at zero. With `shortcut`, its last layer also reads its input."""

    architecture: Architecture
    hidden: tuple[int, ...]
    outputs: int
    shortcut: bool
    dropout: Any

    @nn.compact
    def __call__(self, x: Array) -> Array:
        a, h = self.architecture, x

        def layer(name: Any, h: Array, width: int, init: Any) -> Array:
            kernel = self.param(f"kernel_{name}", init, (h.shape[1], width))
            return dense(h, kernel, a.precision) + self.param(f"bias_{name}", nn.initializers.zeros, (width,))

        for number, width in enumerate(self.hidden):
            h = ACTIVATIONS[a.activation](layer(number, h, width, INITIALIZERS[a.init]))
            h = dropped(self, h, self.dropout)
        h = jnp.hstack([h, x]) if self.shortcut and self.hidden else h
        return layer("out", h, self.outputs, nn.initializers.zeros)


class PcaAutoencoder(nn.Module):
    architecture: Architecture
    dropout: Any = 0.0
    """The share of hidden units that are dropped; it may be traced."""

    def setup(self) -> None:
        a = self.architecture
        self.loud = a.latent - a.quiet_units
        self.encoder = Correction(a, a.hidden, self.loud, True, self.dropout)
        self.tower = Correction(a, a.hidden if a.is_map else a.tower, a.quiet_units, False, self.dropout)
        self.spread = Correction(a, (), a.latent, False, self.dropout)
        decoder_widths = MAP_DECODER if a.is_map else a.hidden[::-1]
        self.decoder = Correction(a, decoder_widths, a.features, True, self.dropout)
        self.log_volume = self.param("log_volume", nn.initializers.zeros, ())

    @property
    def frozen(self) -> Mapping[str, Array]:
        return self.variables[FROZEN]

    def encode(self, x: Array) -> tuple[Array, Array | None]:
        """The code (n, latent), and a variational network's log variance."""
        a, frozen = self.architecture, self.frozen
        c = self._components(x, TOWER_COMPONENTS if a.is_map else None)
        parts = [self._loud(c)] if self.loud else []
        parts += [self._quiet(c)] if a.quiet_units else []
        code = jnp.hstack(parts) * self._gain()
        if not a.variational:
            return code, None
        return code, self.spread(c * frozen["encoder_in"][: c.shape[1]]) - 3

    def quiet_code(self, x: Array) -> Array:
        """(n, quiet_units) the last units of the code, at the cost of the tower alone."""
        return self._quiet(self._components(x, TOWER_COMPONENTS)) * self._gain()[self.loud :]

    def decode(self, code: Array) -> Array:
        a, frozen = self.architecture, self.frozen
        c = code / self._gain()
        c = jnp.where(jnp.arange(a.latent) < self.loud, c, stop_gradient(c))
        rows = frozen["mean"] + dense(c, frozen["axes"][:, : a.latent], a.precision, transposed=True)
        rows += frozen["decoder_out"] * self.decoder(c * frozen["decoder_in"])
        return clip_passing_gradient(rows, *frozen["walls"])

    def _components(self, x: Array, count: int | None) -> Array:
        """Rows on the first `count` axes, but on no fewer than the code has units. None: on all axes."""
        a, frozen = self.architecture, self.frozen
        width = None if count is None else max(count, a.latent)
        return dense(x - frozen["mean"], frozen["axes"][:, :width], a.precision)

    def _loud(self, c: Array) -> Array:
        frozen, rest = self.frozen, c[:, self.architecture.latent :]
        # How far a row lies from PCA's subspace, which its distances to all other rows depend on.
        height = jnp.sqrt(jnp.sum(rest**2, axis=1, keepdims=True) / frozen["rest"] + 1e-6)
        inputs = jnp.hstack([c * frozen["encoder_in"], 4 * (height - 1)])
        return c[:, : self.loud] + frozen["encoder_out"] * self.encoder(inputs)

    def _quiet(self, c: Array) -> Array:
        frozen = self.frozen
        change = self.tower(c[:, :TOWER_COMPONENTS] * frozen["tower_in"])
        return c[:, self.loud : self.architecture.latent] + frozen["tower_out"] * change

    def _gain(self) -> Array:
        is_quiet = jnp.arange(self.architecture.latent) >= self.loud
        return self.frozen["code_gain"] * jnp.exp(VOLUME_PACE * self.log_volume * is_quiet)
