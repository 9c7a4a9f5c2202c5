"""The tables of a report: as numbers, and as text for people."""

from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from relae_jax.errors import InputError
from relae_jax.evaluation import statistics
from relae_jax.reporting import wording
from relae_jax.reporting.scores import Evaluated, Scores, by_data_set, spread
from relae_jax.results.selection import FINISHED

REFERENCE = "pca"
MOST_COMPARED, MOST_PAIRS = 24, 120
_STOPPED_EARLY = ("diverged", "dropped", "unfinished")
_MARKS = {name: (name, "any") for name in ("uses_labels", "our_reading")}


class Table(NamedTuple):
    numbers: pd.DataFrame
    text: pd.DataFrame

    @property
    def is_baseline(self) -> pd.Series:
        return self.numbers.get("baseline", pd.Series(False, self.numbers.index))

    def shortened(self, most: int) -> pd.DataFrame:
        """The text of at most `most` runs' rows, evenly spaced, and as many baselines'."""
        return pd.concat([spread(self.text[rows], most) for rows in (~self.is_baseline, self.is_baseline)])


def score_table(results: Evaluated) -> pd.DataFrame:
    """A row for each data set and setting, and each baseline: mean scores, and their spread as NAME_sd."""
    return pd.concat([every_setting(part).numbers for part in by_data_set(results)], ignore_index=True)


def model_table(results: Evaluated) -> pd.DataFrame:
    """A row for each data set and model, its settings chosen on each fold's validation rows."""
    parts = by_data_set(results)
    if any(part.axes and not part.can_choose for part in parts):
        raise InputError(
            "choosing settings needs validation scores: train with --validation 0.1, then evaluate"
        )
    tables = [chosen_models(part) if part.axes else every_setting(part) for part in parts]
    return pd.concat([table.numbers for table in tables], ignore_index=True)


def every_setting(part: Scores) -> Table:
    numbers = _means(part, part.rows, ["model", *part.axes])
    settings = {}
    for name in part.axes:
        follows = numbers[name].notna().groupby(numbers["model"]).transform("any")
        text = numbers[name].astype(object).map(wording.value_text)
        settings[name] = text.mask(follows & numbers[name].isna(), "unset")
    return Table(numbers, _text(part, numbers, settings))


def chosen_models(part: Scores) -> Table:
    numbers = _means(part, part.contenders, ["model"])
    chosen = part.contenders.groupby("model", sort=False)
    numbers.insert(2, "chosen", [choices_text(rows, part.axes) for _, rows in chosen])
    return Table(numbers, _text(part, numbers, {"chosen": numbers["chosen"]}))


def choices_text(chosen: pd.DataFrame, names: list[str]) -> str:
    """What the folds chose: one value, or the range of numbers or the list of names."""
    phrases = []
    for name in names:
        values = chosen[name].dropna()
        if values.nunique() > 1 and pd.api.types.is_numeric_dtype(values):
            phrases.append(f"{name} {wording.value_text(values.min())} to {wording.value_text(values.max())}")
        elif len(values):
            phrases.append(f"{name} {' or '.join(map(wording.value_text, values.value_counts().index))}")
    return ", ".join(phrases)


def differences(part: Scores) -> Table | None:
    """Each contender's headline score minus PCA's, where there are few contenders and several pairs."""
    rows, metric = part.contenders, part.headline
    references = rows.loc[rows["model"] == REFERENCE, "method"].unique()
    if metric is None or len(references) != 1 or rows["method"].nunique() > MOST_COMPARED:
        return None
    if not part.same_rows or metric.startswith("val_"):
        return None
    methods = rows.loc[~rows["model"].isin([REFERENCE, "majority"]), "method"].unique()
    return _paired(part, metric, [(method, references[0]) for method in methods], least_pairs=2)


def between_studies(part: Scores) -> Table | None:
    """In a comparison, each later study's contenders minus the first's: their namesakes, or else all."""
    metric = part.headline
    if "study" not in part.rows or metric is None or metric.startswith("val_"):
        return None
    (first, references), *others = part.contenders.groupby("study", sort=False)["method"].unique().items()
    pairs = []
    for study, methods in others:
        for method in methods:
            namesake = first + method.removeprefix(study)
            rivals = [namesake] if namesake in list(references) else references
            pairs += [(method, rival) for rival in rivals]
    return _paired(part, metric, pairs[:MOST_PAIRS], least_pairs=1)


def _paired(part: Scores, metric: str, pairs: list[tuple[str, str]], least_pairs: int) -> Table | None:
    """The difference for each pair of methods that have finished runs on the same folds."""
    rows = part.contenders[part.contenders["status"].isin(FINISHED) & part.contenders[metric].notna()]
    found: list[dict[str, Any]] = []
    for method, other in pairs:
        with suppress(InputError):  # one has no such runs
            gap = statistics.paired_difference(rows, metric, {"method": method}, {"method": other})
            if gap.pairs:
                found.append(
                    {"data": part.name, "method": method, "minus": other, "metric": metric} | gap._asdict()
                )
    if not any(row["pairs"] >= least_pairs for row in found):
        return None

    def signed(value: float) -> str:
        return wording.number(metric, value, rows[metric].abs().min(), "+")

    marks = method_marks(rows)
    text = [
        {
            "method": row["method"] + marks[row["method"]],
            "minus": row["minus"] + marks[row["minus"]],
            f"difference in {wording.heading(metric)}": signed(row["mean"]),
            "95% interval": " to ".join(filter(None, map(signed, (row["low"], row["high"])))),
            "p": wording.p_text(row["p_value"]),
            "pairs": str(row["pairs"]),
        }
        for row in found
    ]
    return Table(pd.DataFrame(found), pd.DataFrame(text))


def method_marks(contenders: pd.DataFrame) -> dict[str, str]:
    flags = contenders.groupby("method", sort=False).agg(**_MARKS)
    return {method: wording.marks(row) for method, row in flags.to_dict("index").items()}


def shared_metric(parts: list[Scores]) -> str | None:
    """The headline, if the data sets have the same one; else the reconstruction error, which all have."""
    headlines = {part.headline for part in parts}
    if len(headlines) == 1:
        return headlines.pop()
    return "mse" if all("mse" in part.metrics for part in parts) else None


def across_data_sets(contenders: pd.DataFrame, metric: str) -> Table:
    """A row for each method, and a column for each data set."""
    means = contenders.pivot_table(metric, "method", "data", sort=False).astype(float)
    text = means.map(lambda value: wording.number(metric, value)).reset_index(drop=True)
    text.insert(0, "method", means.index + means.index.map(method_marks(contenders)), allow_duplicates=True)
    # A data set may be called anything, so its name is kept apart from the other columns' names.
    numbers = means.add_prefix(f"{metric} on ").reset_index()
    baselines = contenders.loc[contenders["run"].isna(), "method"]
    return Table(numbers.assign(baseline=numbers["method"].isin(baselines)), text)


def ranks(ranking: statistics.Ranking, contenders: pd.DataFrame, metric: str) -> Table:
    """Each method's mean rank, and both tests of it against PCA (or else against the last)."""
    methods, rows = ranking.ranks.index, contenders[contenders["status"].isin(FINISHED)]
    reference = REFERENCE if REFERENCE in methods else methods[-1]
    pairs = [statistics.wilcoxon(rows, metric, {"method": name}, {"method": reference}) for name in methods]
    tests = {"Wilcoxon": [pair.p_value for pair in pairs], "Nemenyi": statistics.nemenyi(ranking)[reference]}
    numbers = pd.DataFrame({"method": methods, "mean_rank": ranking.ranks.to_numpy(), "against": reference})
    text = pd.DataFrame({"method": methods + methods.map(method_marks(rows))})
    text["mean rank"] = numbers["mean_rank"].map("{:.2f}".format)
    for test, values in tests.items():
        p_values = numbers[f"{test.lower()}_p"] = pd.Series(list(values)).mask(methods == reference)
        text[f"{test} p against {reference}"] = p_values.map(wording.p_text)
    return Table(numbers, text)


def _means(part: Scores, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Over seeds and folds. Diverged runs have no score, so they are counted instead."""
    troubles = {status: rows["status"] == status for status in _STOPPED_EARLY}
    columns = {"runs": ("status", "size"), **{status: (status, "sum") for status in troubles}}
    for name in part.metrics:
        columns |= {name: (name, "mean"), f"{name}_sd": (name, "std")}
    rows = rows.assign(baseline=rows["run"].isna(), **troubles)
    groups = rows.groupby(["data", *keys], sort=False, dropna=False)
    return groups.agg(**columns, baseline=("baseline", "any"), **_MARKS).reset_index()


def _text(part: Scores, numbers: pd.DataFrame, settings: dict[str, pd.Series]) -> pd.DataFrame:
    rows = numbers.to_dict("records")
    text = {"model": [row["model"] + wording.marks(row) for row in rows], **settings}
    for name in part.metrics:
        like = numbers[name].abs().median()
        cells = [[wording.number(name, row[column], like) for column in (name, f"{name}_sd")] for row in rows]
        text[wording.heading(name)] = [" ± ".join(filter(None, cell)) for cell in cells]
    notes = [
        ", ".join(
            status if row["runs"] == 1 else f"{row[status]} of {row['runs']} {status}"
            for status in _STOPPED_EARLY
            if row[status]
        )
        for row in rows
    ]
    return pd.DataFrame(text | ({"note": notes} if any(notes) else {}))
