"""The summary that `evaluate` prints."""

import textwrap

import pandas as pd

from relae_jax.reporting import findings, tables, wording
from relae_jax.reporting.scores import Evaluated, Scores, all_contenders, by_data_set

WIDTH, MOST_ROWS = 100, 12


def summary_text(results: Evaluated) -> str:
    """The study's main table and findings, in lines of at most 100 characters."""
    parts = by_data_set(results)
    table, sentences = _one_data_set(parts[0]) if len(parts) == 1 else _several_data_sets(parts)
    notes = [f"{mark} {meaning}" for mark, meaning in wording.MARKS.items() if mark in "".join(table)]
    blocks = [
        _wrapped([findings.overview(results)]),
        table + notes,
        _wrapped([*sentences, *findings.troubles(results)]),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _one_data_set(part: Scores) -> tuple[list[str], list[str]]:
    if not part.metrics:
        return [], findings.findings(part)
    table = tables.every_setting(part)
    if part.can_choose and part.axes and (~table.numbers["baseline"]).sum() > MOST_ROWS:
        table = tables.chosen_models(part)
    text = table.text
    if "note" in text:  # ahead of the scores, as the last columns may not fit
        text.insert(text.shape[1] - 1 - len(part.metrics), "note", text.pop("note"))
    lines = _lines(table)
    if gaps := tables.between_studies(part):
        lines += ["", "Paired on the folds that the studies share:", *_lines(gaps, wrap=True)]
    return lines, findings.findings(part)


def _several_data_sets(parts: list[Scores]) -> tuple[list[str], list[str]]:
    if (metric := tables.shared_metric(parts)) is None:
        return [], [f"{part.name}: {findings.findings(part)[0]}" for part in parts]
    rows = all_contenders(parts)
    imbalanced = rows["data"].isin([part.name for part in parts if findings.imbalance(part)])
    lines = []
    for name, some in {metric: rows, "balanced_accuracy": rows[imbalanced]}.items():
        if name in some and len(some):
            table = tables.across_data_sets(some, name)
            lines += ["", f"Mean {wording.heading(name)}:", *_lines(table, wrap=True)]
    return lines[1:], findings.across(parts, rows, metric)


def _lines(table: tables.Table, wrap: bool = False) -> list[str]:
    """Aligned columns. To fit, they lose their spread from the right, then wrap or are left out."""
    shown = table.shortened(MOST_ROWS)
    cells = shown.map(wording.printable, most=36).rename(columns=lambda name: wording.printable(name, 36))
    names = pd.Index(cells.iloc[:, 0].tolist())  # as the index, they lead every wrapped block
    cells = cells.iloc[:, 1:].set_axis(names).rename_axis(columns=cells.columns[0])
    for place in reversed(range(cells.shape[1])):
        if len(cells.to_string().partition("\n")[0]) > WIDTH:
            cells.isetitem(place, cells.iloc[:, place].str.replace(" ± .*", "", regex=True))
    blocks = cells.to_string(line_width=WIDTH).split("\n\n")
    text = "\n\n".join(blocks if wrap else blocks[:1])
    # pandas marks a break with a backslash.
    lines = [line.rstrip().removesuffix("\\").rstrip() for line in text.splitlines()]
    if len(shown) < len(table.text) or (len(blocks) > 1 and not wrap):
        lines.append("(shortened; the results table has every run and score)")
    return lines


def _wrapped(sentences: list[str]) -> list[str]:
    lines = (wording.printable(sentence, 10 * WIDTH) for sentence in sentences)
    return [part for line in lines for part in textwrap.wrap(line, WIDTH, break_on_hyphens=False)]
