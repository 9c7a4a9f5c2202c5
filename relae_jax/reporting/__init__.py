"""Plots, tables and the report. Matplotlib is imported when the first plot is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relae_jax.reporting.codes import plot_projections, plot_roc
    from relae_jax.reporting.learning import plot_learning_curves
    from relae_jax.reporting.ranks import plot_critical_difference, plot_models
    from relae_jax.reporting.reconstructions import plot_reconstructions
    from relae_jax.reporting.report import write_report
    from relae_jax.reporting.summary import summary_text
    from relae_jax.reporting.sweeps import plot_heat_map, plot_sweep
    from relae_jax.reporting.tables import model_table, score_table

_HOMES = {
    "model_table": "tables",
    "plot_critical_difference": "ranks",
    "plot_heat_map": "sweeps",
    "plot_learning_curves": "learning",
    "plot_models": "ranks",
    "plot_projections": "codes",
    "plot_reconstructions": "reconstructions",
    "plot_roc": "codes",
    "plot_sweep": "sweeps",
    "score_table": "tables",
    "summary_text": "summary",
    "write_report": "report",
}
__all__ = [
    "model_table",
    "plot_critical_difference",
    "plot_heat_map",
    "plot_learning_curves",
    "plot_models",
    "plot_projections",
    "plot_reconstructions",
    "plot_roc",
    "plot_sweep",
    "score_table",
    "summary_text",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
