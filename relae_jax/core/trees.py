"""Pytrees of arrays: by name, as files hold them, and along a leading axis of runs."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict


def named(tree: Any, separator: str = "/") -> dict[str, Any]:
    """Each leaf under its path."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=separator): leaf for path, leaf in leaves}


def nested(arrays: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `named`, with a dictionary in place of every list, tuple or record."""
    return unflatten_dict(arrays, sep="/")


def filled(template: Any, tree: Any) -> Any:
    """The structure of `template`, with the leaves that `tree` has at the same paths."""
    leaves = named(tree)
    return jax.tree.unflatten(jax.tree.structure(template), [leaves[name] for name in named(template)])


def stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def take(tree: Any, positions: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[positions], tree)


def assign(tree: Any, positions: Any, values: Any) -> None:
    for leaf, value in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        leaf[positions] = value


def copy_overlap(target: np.ndarray, source: np.ndarray) -> None:
    """Copy the leading corner that two arrays of one rank have in common."""
    common = tuple(map(slice, np.minimum(target.shape, source.shape)))
    target[common] = source[common]
