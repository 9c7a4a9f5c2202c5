"""`relae evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from relae_jax.cli.parsing import listed_in, parse, run_config
from relae_jax.metrics import BUILT_IN, DEFAULT

_MORE_METRICS = " ".join(name for name in BUILT_IN if name not in DEFAULT)


@dataclass(frozen=True)
class Evaluate:
    """Score a study's runs on held-out rows, and write results.csv and report.html in its folder.

    Only what has no score yet is scored. Several folders are compared, in one table and one report.
    """

    folders: tyro.conf.Positional[tuple[Path, ...]] = (Path("runs/digits"),)
    """The study folder, or several."""
    out: Path | None = None
    """The folder for a comparison's table and report."""
    baselines: tuple[str, ...] = ()
    """Besides majority, raw and pca: kernel-pca lda isomap lle umap pacmap itml issml mmd-isomap, or all."""
    metrics: Annotated[tuple[str, ...], tyro.conf.arg(help=f"More of: {_MORE_METRICS}, or all.")] = ()
    report: bool = True
    """Write report.html, with its tables and figures."""
    data: str | None = None
    """Where the data is now, if it has moved."""
    config: Path | None = None
    """A Python file that registers your own network, metrics or baselines, or lists some to add."""


def run(arguments: Sequence[str]) -> None:
    flags, _ = parse(Evaluate, "evaluate", arguments)
    config = run_config(flags.config) if flags.config else {}

    from relae_jax import api
    from relae_jax.reporting.summary import summary_text

    def listed(name: str) -> list[str]:
        return listed_in(config, name) + listed_in(vars(flags), name)

    studies = [api.load_study(folder, flags.data) for folder in flags.folders]
    results = api.evaluate(
        studies[0] if len(studies) == 1 else studies,
        out=flags.out,
        baselines=listed("baselines"),
        metrics=listed("metrics"),
        report=flags.report,
    )
    print(summary_text(results))
    if len(studies) > 1 and flags.out is None:
        print("give --out FOLDER to write this comparison's table and report")
    else:
        folder = flags.out or flags.folders[0]
        print(f"wrote {folder / 'results.csv'}" + (f" and {folder / 'report.html'}" if flags.report else ""))
