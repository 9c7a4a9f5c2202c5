"""`report.html`: one file that needs no network and no script."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from relae_jax.data.repeats import describe_repeats
from relae_jax.evaluation import statistics
from relae_jax.reporting import figures, findings, tables, wording
from relae_jax.reporting.attachments import Attachments
from relae_jax.reporting.pipeline import stamp
from relae_jax.reporting.ranks import plot_critical_difference
from relae_jax.reporting.scores import Evaluated, Scores, all_contenders, by_data_set
from relae_jax.results.results import LEADING
from relae_jax.results.selection import metric_of
from relae_jax.storage.files import write_bytes
from relae_jax.storage.report_files import REPORT, keep_only

MOST_ROWS, OPEN_ROWS = 120, 24
SCORE_FIGURES, RUN_FIGURES = 12, 4
"""How many data sets get each kind of figure."""

Block = dict[str, Any]
"""A table or a figure, as `report.html.jinja` takes it."""


def write_report(results: Evaluated, folder: str | Path) -> Path:
    """Write `report.html`, `tables/` and `figures/` in `folder`, for a study that has been evaluated."""
    folder, parts = Path(folder).expanduser(), by_data_set(results)
    files = Attachments(folder)
    sections = [_across(parts, files)] if len(parts) > 1 else []
    sections += [_data_set(part, number, len(parts), files) for number, part in enumerate(parts)]
    scored = dict.fromkeys(name.removeprefix("val_") for part in parts for name in part.metrics)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("relae_jax", "reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(f"{REPORT}.jinja").render(
        title=results.folder.name if results.folder else "Study",
        overview=findings.overview(results),
        troubles=findings.troubles(results),
        troubled=_troubled_runs(results, files),
        sections=sections,
        metrics=[metric_of(results.table, name) for name in scored],
        stamp=stamp(results),
        settings={
            name: wording.setting_text(value)
            for name, value in results.manifest["settings"].items()
            if value is not None and name != "fold"
        },
        packages=results.manifest["packages"],
    )
    write_bytes(folder / REPORT, page.encode(errors="replace"))
    keep_only(folder, files.written)
    return folder / REPORT


def _data_set(part: Scores, number: int, count: int, files: Attachments) -> dict[str, Any]:
    suffix = f"-{number + 1}-{part.name}" if count > 1 else ""
    drawn = [*figures.score_figures(part)] if number < SCORE_FIGURES else []
    inside = [*figures.run_figures(part)] if number < RUN_FIGURES else []
    blocks = [
        *_figures(drawn, suffix, files),
        *_tables(part, suffix, files),
        *_figures(inside, suffix, files),
    ]
    fold, dataset = part.fold, part.fold.train.dataset
    own_test = "" if fold.held_out.dataset is dataset else " (the test split that came with the data)"
    sizes = (
        f"The first split has {len(fold.train):,} training rows, {len(fold.validation):,} for validation and"
        f" {len(fold.held_out):,} held out{own_test}."
    )
    return {
        "title": part.name,
        "findings": findings.findings(part),
        "blocks": blocks,
        "notes": [dataset.summary, *dataset.notes, *describe_repeats(dataset), sizes],
    }


def _tables(part: Scores, suffix: str, files: Attachments) -> Iterator[Block]:
    if not part.metrics:
        return
    rows = "Validation" if part.metrics[0].startswith("val_") else "Held-out"
    caption = f"{rows} scores; ± is the standard deviation over seeds and folds, where there are several."
    if part.can_choose and part.axes:
        score = wording.about(part.metric(None)).title
        title = "Each model, as chosen on validation rows"
        how = f" Each fold and seed chose each model's settings by validation {score}."
        yield _table(f"models{suffix}", title, caption + how, tables.chosen_models(part), files)
    yield _table(f"scores{suffix}", "Every setting", caption, tables.every_setting(part), files)
    caption = (
        "Paired by seed and fold. The intervals allow for overlapping training rows (Nadeau and Bengio's"
        " corrected t-test), but not for making many comparisons."
    )
    if part.fold.held_out.dataset is not part.fold.train.dataset:
        caption += " Every seed scores the same test rows, so they cover only the randomness of training."
    if gaps := tables.between_studies(part):
        yield _table(f"studies{suffix}", "Differences between the studies", caption, gaps, files)
    if gaps := tables.differences(part):
        yield _table(f"differences{suffix}", "Differences from PCA", caption, gaps, files)


def _across(parts: list[Scores], files: Attachments) -> dict[str, Any]:
    blocks, sentences = [], []
    if metric := tables.shared_metric(parts):
        rows = all_contenders(parts)
        extras = [
            name
            for name in ("balanced_accuracy", "knn10_accuracy", "auc")
            if metric == "error" and name in parts[0].metrics
        ]
        for name in (metric, *extras):
            title, table = f"Mean {wording.heading(name)}", tables.across_data_sets(rows, name)
            blocks.append(_table(f"across-{name}", title, "", table, files))
        sentences = findings.across(parts, rows, metric)
        if ranked := findings.ranking(rows, metric):
            ax = plot_critical_difference(parts[0].results, metric)
            caption = "Rank 1 is the best. A bar joins methods that Nemenyi's test cannot tell apart."
            title = f"Ranks by {wording.title(metric)}"
            blocks += _figures([figures.Illustration("critical-difference", title, caption, ax)], "", files)
            blocks.append(_rank_table(ranked, rows, metric, files))
    if len(parts) > RUN_FIGURES:
        sentences.append(
            f"Learning curves, reconstructions and codes are drawn for the first {RUN_FIGURES} data sets;"
            " the plots of relae_jax.reporting take data=NAME for the others."
        )
    return {"title": "Across data sets", "findings": sentences, "blocks": blocks, "notes": []}


def _rank_table(ranked: statistics.Ranking, rows: pd.DataFrame, metric: str, files: Attachments) -> Block:
    caption = "Wilcoxon's signed-rank test takes each pair alone; Nemenyi's allows for comparing all pairs."
    return _table("ranks", "Tests across data sets", caption, tables.ranks(ranked, rows, metric), files)


def _troubled_runs(results: Evaluated, files: Attachments) -> Block | None:
    runs = results.table[results.table["status"].isin(findings.TROUBLES)]
    if runs.empty:
        return None
    study = runs.columns.intersection(["study"])
    names = ["run", *study, *LEADING, *results.axes, "status", "epochs_trained"]
    runs = runs[list(dict.fromkeys(names))]
    table = tables.Table(runs, runs.astype(object).map(wording.value_text))
    return _table("stopped-runs", "Runs that stopped early", "", table, files)


def _table(name: str, title: str, caption: str, table: tables.Table, files: Attachments) -> Block:
    shown = table.shortened(MOST_ROWS)
    if len(shown) < len(table.text):
        caption += f" {len(shown)} of {len(table.text):,} rows are shown; the CSV has them all."
    names = "".join(shown.iloc[:, 0])
    return {
        "title": title,
        "caption": caption,
        "marks": {mark: meaning for mark, meaning in wording.MARKS.items() if mark in names},
        "columns": list(shown.columns),
        "rows": list(zip(table.is_baseline[shown.index], shown.to_numpy().tolist(), strict=True)),
        "folded": len(shown) > OPEN_ROWS,
        "links": files.add_table(name, table),
    }


def _figures(drawn: Iterable[figures.Illustration], suffix: str, files: Attachments) -> Iterator[Block]:
    for name, title, caption, ax in drawn:
        link, image = files.add_figure(name + suffix, ax)
        yield {"title": title, "caption": caption, "image": image, "links": {"PDF": link}}
