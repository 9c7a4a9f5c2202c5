"""Nearest neighbours: an exact blockwise search, and the graph that training pairs rows by."""

from relae_jax.neighbours.graph import neighbour_graph
from relae_jax.neighbours.search import nearest

__all__ = ["nearest", "neighbour_graph"]
