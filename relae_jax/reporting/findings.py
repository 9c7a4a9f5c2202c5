"""What a study found, in sentences. Only validation rows ever name a best run."""

import math

import pandas as pd

from relae_jax.data.tables.table import counted
from relae_jax.evaluation import statistics
from relae_jax.evaluation.comparison import Comparison
from relae_jax.reporting import wording
from relae_jax.reporting.scores import Evaluated, Scores
from relae_jax.reporting.tables import MOST_COMPARED, REFERENCE, choices_text
from relae_jax.results.selection import FINISHED, REPEAT, runs_of

IMBALANCE = 0.15
"""The classes count as imbalanced when the commonest has this much more than an equal share."""

TROUBLES = {
    "diverged": "no score; try a lower --learning-rate",
    "dropped": "halving stopped them early, and they are scored as they were then",
    "unfinished": "scored where they stopped; run the training command again to finish them",
}


def overview(results: Evaluated) -> str:
    runs = runs_of(results.table)
    names, seeds, folds = runs["data"].unique(), runs["seed"].nunique(), runs["fold"].nunique()
    data = names[0] if len(names) == 1 else counted(len(names), "data set")
    axes = [name for name in results.axes if name not in ("data", "seed", "model")]
    details = [f"{name}: {counted(runs[name].nunique(dropna=False), 'value')}" for name in axes]
    folds = 1 if "folds" in results.axes else folds
    if isinstance(results, Comparison):
        details.insert(0, f"studies: {wording.listed(results.studies)}")
    details += [counted(count, noun) for count, noun in ((folds, "fold"), (seeds, "seed")) if count > 1]
    what = f"{counted(len(runs), 'run')} of {wording.listed(runs['model'].unique(), 10)} on {data}"
    return what + (f" ({'; '.join(details)})." if details else ".")


def troubles(results: Evaluated) -> list[str]:
    """A sentence for each status other than finished, with the runs' numbers, and any remarks on scores."""
    sentences = []
    for status, advice in TROUBLES.items():
        if len(runs := results.table.loc[results.table["status"] == status, "run"]):
            count = counted(len(runs), "run")
            sentences.append(f"{count} {status} (run {wording.listed(runs)}): {advice}.")
    if count := results.table.attrs.get("unscored"):
        sentences.append(f"{counted(count, 'run')} trained since the last scoring: evaluate again.")
    return sentences + results.table.attrs.get("notes", [])


def findings(part: Scores) -> list[str]:
    if part.headline is None:
        if part.runs["all_rows"].all() and not len(part.fold.held_out):
            return ["No rows were held out, so there are no scores."]
        return ["There are no scores yet: finish training, then evaluate."]
    sentences = [
        _result(part, part.headline),
        _baselines(part, part.headline),
        imbalance(part),
        _unpaired(part),
    ]
    if part.headline.startswith("val_"):
        sentences.append(
            "No rows were held out: these scores come from validation rows, and flatter the best run."
        )
    return [sentence for sentence in sentences if sentence]


def across(parts: list[Scores], rows: pd.DataFrame, metric: str) -> list[str]:
    """For several data sets, whose contenders are `rows`."""
    sentences = []
    if any(part.axes for part in parts):
        sentences.append(
            "Each model's settings were chosen on each fold's validation rows."
            if all(part.can_choose for part in parts)
            else "No setting is called the best. To choose, train with --validation 0.1."
        )
    if imbalanced := [part.name for part in parts if imbalance(part)]:
        sentences.append(f"Imbalanced classes in {wording.listed(imbalanced)}: see balanced accuracy too.")
    if ranked := ranking(rows, metric):
        sentences.append(_ranking_text(ranked, metric))
    return sentences


def ranking(contenders: pd.DataFrame, metric: str) -> statistics.Ranking | None:
    """Friedman's ranking, where enough methods have a score on every data set. The majority is no rival."""
    rows = contenders[(contenders["model"] != "majority") & contenders["status"].isin(FINISHED)]
    if rows.duplicated(["data", "method", *REPEAT]).any():  # the rows themselves were swept
        return None
    means = statistics.score_matrix(rows, metric, "method")
    data_sets, methods = means.dropna(how="all").dropna(axis=1).shape
    if data_sets < 2 or not 3 <= methods <= MOST_COMPARED:
        return None
    return statistics.friedman(rows, metric, "method")


def _ranking_text(ranked: statistics.Ranking, metric: str) -> str:
    verdict = "a difference" if ranked.p_value < ranked.level else "no clear difference"
    return (
        f"Friedman's test finds {verdict} in {wording.title(metric)} between {len(ranked.ranks)} methods on"
        f" {ranked.data_sets} data sets (p: {wording.p_text(ranked.p_value)}). Two mean ranks differ at the"
        f" {ranked.level:.0%} level if they are more than {ranked.critical_difference:.2f} apart."
    )


def _unpaired(part: Scores) -> str:
    if "study" not in part.runs:
        return ""
    (first, reference), *others = part.runs.groupby("study", sort=False)["split_hash"].agg(set).items()
    apart = [study for study, splits in others if not splits & reference]
    if not apart:
        return ""
    return f"{wording.listed(apart)} held out other rows than {first}, so their scores are not paired."


def _result(part: Scores, metric: str) -> str:
    scored = part.runs[part.runs[metric].notna()]
    if scored.empty:
        return "No run has a score, so only the baselines are shown."
    if not part.has_choice:
        return f"{scored['model'].iloc[0]} has {_scores(part, scored, metric)}."
    if not part.can_choose:
        means = scored.groupby(["model", *part.axes], dropna=False)[metric].mean()
        low, high = (wording.score(metric, value) for value in (means.min(), means.max()))
        span = f"is {low}" if low == high else f"runs from {low} to {high}"
        span += " over the settings" if part.axes else " over the models"
        if not part.same_rows:
            return (
                f"The {_held_out(metric)} {span}. They split or read the data differently, so none is chosen."
            )
        advice = (
            "finish training and evaluate" if scored["validation"].any() else "train with --validation 0.1"
        )
        return (
            f"The {_held_out(metric)} {span}. None is called the best, as choosing by held-out rows would"
            f" flatter its score. To choose, {advice}."
        )
    winners, about = part.winners, wording.about(metric)
    choice = " or ".join(
        " with ".join(filter(None, [str(model), choices_text(rows, part.axes)]))
        for model, rows in winners.groupby("model", sort=False)
    )
    who = "Each fold and seed chose on its own validation" if len(winners) > 1 else "Chosen on validation"
    labels = ", which uses labels" if about.uses_labels else ""
    return f"{who} {about.title}{labels}: {choice}. That gives {_scores(part, winners, metric)}."


def _scores(part: Scores, rows: pd.DataFrame, metric: str) -> str:
    text = f"a {_held_out(metric)} of {wording.score(metric, rows[metric].mean())}"
    if metric.endswith("error"):
        others = {"balanced_accuracy": "balanced accuracy", "knn10_accuracy": "10-NN accuracy"}
        columns = {metric.replace("error", name): words for name, words in others.items()}
        means = [
            f"{words} {wording.score(c, rows[c].mean())}" for c, words in columns.items() if c in part.metrics
        ]
        text += f" ({', '.join(means)})"
    reference = part.contenders[part.contenders["model"] == REFERENCE]
    pairs = pd.concat([rows.assign(method="run"), reference.assign(method=REFERENCE)])
    can_pair = reference[metric].notna().any() and not pairs.duplicated(["method", *REPEAT]).any()
    if metric.startswith("val_") or not can_pair:
        return text
    gap = statistics.paired_difference(pairs, metric, {"method": "run"}, {"method": REFERENCE})
    if math.isnan(gap.low):
        return text + ("; one split cannot show how sure that is (try --folds 5)" if gap.pairs == 1 else "")
    like = reference[metric].abs().mean()
    mean, low, high = (wording.number(metric, value, like, "+") for value in gap[:3])
    unit = " points" if wording.in_percent(metric) else ""
    side = "better" if (gap.mean > 0) == part.higher_is_better(metric) else "worse"
    verdict = f"{side} than PCA" if gap.p_value < 0.05 else "no clear difference"
    return f"{text}. Against PCA that is {mean}{unit} (95% interval {low} to {high}): {verdict}"


def _baselines(part: Scores, metric: str) -> str:
    guess = "the majority class" if metric.endswith("error") else "the mean"
    rows, phrases = part.contenders[part.contenders["run"].isna()], []
    for model, name in {REFERENCE: "PCA", "raw": "all columns", "majority": f"guessing {guess}"}.items():
        means = rows[rows["model"] == model].groupby("method")[metric].mean().dropna()
        if len(means):
            ends = dict.fromkeys(wording.score(metric, value) for value in (means.min(), means.max()))
            phrases.append(f"{name} {' to '.join(ends)}")
    return f"The baselines' {wording.title(metric)}: {', '.join(phrases)}." if phrases else ""


def imbalance(part: Scores) -> str:
    error = part.headline or ""
    if not error.endswith("error"):
        return ""
    guess = part.rows[(part.rows["model"] == "majority") & part.rows["run"].isna()]
    rate, share = 1 - guess[error].mean(), guess[error.replace("error", "balanced_accuracy")].mean()
    if not rate - share > IMBALANCE:
        return ""
    return (
        f"The classes are imbalanced: the commonest holds {rate:.1%} of the rows, so a low error can mean"
        f" little. Go by balanced accuracy, on which guessing gets {share:.1%}."
    )


def _held_out(metric: str) -> str:
    return wording.title(metric) if metric.startswith("val_") else f"held-out {wording.title(metric)}"
