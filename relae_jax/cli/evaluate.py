"""`relae evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from relae_jax.cli.parsing import parse, run_config


@dataclass(frozen=True)
class Evaluate:
    """Score a study's runs on held-out rows, and write results.csv and report.html in its folder."""

    folder: tyro.conf.Positional[Path] = Path("runs/digits")
    """The study folder."""
    baselines: tuple[str, ...] = ()
    """Besides majority, raw and pca: kernel-pca lda isomap lle umap itml issml mmd-isomap, or all."""
    metrics: tuple[str, ...] = ()
    """More of: margin knn_accuracy trustworthiness continuity gram_error wasserstein, or all."""
    report: bool = True
    """Write report.html, with its tables and figures."""
    data: str | None = None
    """Where the study's data is now, if it has moved."""
    config: Path | None = None
    """A Python file that registers the study's own network, or lists `baselines` and `metrics`."""


def run(arguments: Sequence[str]) -> None:
    flags, _ = parse(Evaluate, "evaluate", arguments)
    config = run_config(flags.config) if flags.config else {}

    from relae_jax import api
    from relae_jax.reporting.summary import summary_text

    def listed(name: str) -> list[str]:
        return [part for item in (*config.get(name, ()), *getattr(flags, name)) for part in item.split(",")]

    results = api.load_study(flags.folder, flags.data)
    api.evaluate(results, baselines=listed("baselines"), metrics=listed("metrics"), report=flags.report)
    print(summary_text(results))
    print(
        f"wrote {flags.folder / 'results.csv'}"
        + (f" and {flags.folder / 'report.html'}" if flags.report else "")
    )
