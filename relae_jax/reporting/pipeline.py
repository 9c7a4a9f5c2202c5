"""All of `evaluate`: score one study or several, and bring the report up to date."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import jax
import xxhash

from relae_jax.evaluation.comparison import Comparison, compare
from relae_jax.evaluation.study import Names, evaluate_results
from relae_jax.results.results import Results
from relae_jax.storage import report_files


def evaluate_and_report(
    studies: Results | Sequence[Results],
    out: str | Path | None,
    baselines: Names,
    metrics: Names,
    report: bool,
    progress: bool,
) -> Results | Comparison:
    """One study is reported in its own folder. A list of them, or one with `out`, gives a comparison."""
    results: Results | Comparison
    if isinstance(studies, Results) and out is None:
        results = studies
        results.table = evaluate_results(results, baselines=baselines, metrics=metrics, progress=progress)
    else:
        results = compare(
            [studies] if isinstance(studies, Results) else studies, out, baselines, metrics, progress
        )
    if results.folder and jax.process_index() == 0 and not report_files.shows(results.folder, stamp(results)):
        if report:
            from relae_jax.reporting.report import write_report

            write_report(results, results.folder)
        elif isinstance(results, Comparison):  # training cannot know of it, so its scores may be stale
            report_files.remove_report(results.folder)
    return results


def stamp(results: Results | Comparison) -> str:
    """A hash of everything that a report shows."""
    name = results.folder.name if results.folder else ""
    shown = [version("relae-jax"), name, results.manifest["packages"], results.table.attrs]
    return xxhash.xxh3_128_hexdigest((json.dumps(shown) + results.table.to_csv()).encode(errors="replace"))
