"""Check and shape what a caller gives to the functional core."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from relae_jax import losses
from relae_jax.core.forward import Batch
from relae_jax.core.model import Model
from relae_jax.errors import InputError, unknown
from relae_jax.networks.architecture import Architecture


def as_flat_rows(x: Any, architecture: Architecture | None = None) -> Any:
    """(n, ...) as float32 (n, features)."""
    rows = x.astype(np.float32) if isinstance(x, jax.Array) else np.asarray(x, np.float32)
    if rows.ndim < 2 or not rows.size:
        raise InputError(f"expected rows shaped (n, ...), but got {rows.shape}")
    rows = rows.reshape(len(rows), -1)
    if architecture and rows.shape[1] != architecture.features:
        raise InputError(f"this network takes {architecture.features} values a row, not {rows.shape[1]}")
    return rows


def check_numbers(numbers: Mapping[str, Any], settings: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in numbers:
        if name not in settings:
            raise unknown("setting of this model", name, settings)
        if not isinstance(settings[name], float) and name != "threshold":
            raise InputError(f"{name} is static; give it to autoencoder()")
    return numbers


def label_format(y: Any) -> dict[str, Any]:
    """The fields of an `Architecture` for class numbers (n,) from 0, or for numeric targets (n, ...)."""
    if y is None:
        return {}
    if jnp.issubdtype(jnp.result_type(y), jnp.floating):
        shape = np.shape(y)[1:]
        return {"targets": int(np.prod(shape)), "label_shape": shape, "label_type": "float32"}
    if isinstance(y, jax.core.Tracer):
        raise InputError("init counts the classes, so y cannot be traced; close over it")
    return {"targets": int(np.max(np.asarray(y))) + 1}


def as_batch(
    x: Any, y: Any, labelled: Any, model: Model, architecture: Architecture, settings: Mapping[str, Any]
) -> Batch:
    rows = jnp.asarray(as_flat_rows(x, architecture))
    positions = jnp.arange(len(rows))[:, None]
    if model.paired or model.neighbourhoods:
        count = settings["neighbours"] if model.neighbourhoods else 1
        positions = jnp.hstack([positions, _nearest(rows, count)])
    if y is None:
        return Batch(rows[positions])
    if len(y) != len(rows):
        raise InputError(f"there are {len(rows)} rows but {len(y)} labels")
    known = jnp.ones(len(rows), bool) if labelled is None else jnp.asarray(labelled, bool)
    return Batch(rows[positions], jnp.where(known, jnp.asarray(y).T, 0).T, known)


def _nearest(rows: Array, count: int) -> Array:
    """(n, count) the positions of each row's cosine neighbours among the others."""
    unit = losses.relate(rows, "cosine")
    similarities = jnp.where(jnp.eye(len(rows), dtype=bool), -jnp.inf, unit @ unit.T)
    return jax.lax.top_k(similarities, max(1, min(count, len(rows) - 1)))[1]
