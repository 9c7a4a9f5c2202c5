"""`study.json`: what a study is, and whether a new command continues it."""

import json
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from relae_jax.errors import InputError
from relae_jax.storage.files import FORMAT_VERSION
from relae_jax.storage.store import Store, StudyFolder
from relae_jax.study.plan import Plan

Manifest = dict[str, Any]
PACKAGES = ("relae-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scikit-learn")
_FILE_OPTIONS = {"data", "labels", "test", "test_labels"}  # these may move: the fingerprint stands for them


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}


def _folds(plan: Plan) -> dict[Any, int]:
    """Each distinct fold, with the number of its data set."""
    sources = plan.sources
    return {fold: sources.index(group.source) for group in plan.groups for fold in group.folds}


def describe(plan: Plan) -> Manifest:
    folds = _folds(plan)
    numbers = {fold: number for number, fold in enumerate(folds)}
    columns = {name: [run.get(name) for run in plan.runs] for name in plan.runs[0]}
    constant = {name: values[0] for name, values in columns.items() if all(v == values[0] for v in values)}
    groups = [
        {
            "architecture": asdict(group.objective.network.architecture),
            "terms": [term.name for term in group.objective.model.terms],
            "folds": [numbers[member.fold] for member in group.members],
            "runs": [member.runs for member in group.members],
        }
        for group in plan.groups
    ]
    manifest = {
        "format_version": FORMAT_VERSION,
        "packages": _versions(),
        "run_count": len(plan.runs),
        "axes": list(plan.study.sweep),
        "settings": constant,
        "settings_by_run": {name: values for name, values in columns.items() if name not in constant},
        "data": [source.record for source in plan.sources],
        "folds": [{"data": data, "seed": fold.seed, "index": fold.index} for fold, data in folds.items()],
        "groups": groups,
    }
    return json.loads(json.dumps(manifest))  # as it will be read back: tuples become lists


def store_folds(plan: Plan, store: Store) -> None:
    """Keep each fold's row numbers and preprocessing, so that evaluation never has to derive them again."""
    for number, fold in enumerate(_folds(plan)):
        scaling = fold.preprocessor.arrays()
        for name, arrays in {"rows": fold.indices(), "preprocessor": scaling}.items():
            if not store.has(f"folds/{number}/{name}"):
                store.write(f"folds/{number}/{name}", arrays)


def check_same_folds(plan: Plan, store: Store) -> None:
    """Refuse to go on with other rows than before, which would mix held-out rows into training."""
    for number, fold in enumerate(_folds(plan)):
        if store.has(name := f"folds/{number}/rows"):
            stored = store.read(name)
            if not all(np.array_equal(stored.get(part, ()), rows) for part, rows in fold.indices().items()):
                raise InputError(
                    f"{store.folder} holds a study whose rows were split differently "
                    "(another --task, or another version of scikit-learn); give another --out"
                )


def column(manifest: Manifest, name: str) -> list[Any]:
    """One setting of every run."""
    return manifest["settings_by_run"].get(name) or [manifest["settings"].get(name)] * manifest["run_count"]


def setting_names(manifest: Manifest) -> list[str]:
    return [*manifest["settings_by_run"], *manifest["settings"]]


def check_continues(old: Manifest, new: Manifest, store: StudyFolder) -> None:
    """Refuse `new` unless it is `old` again, with at least the epochs that have been trained."""
    differences = []
    if [data["fingerprint"] for data in old["data"]] != [data["fingerprint"] for data in new["data"]]:
        was, now = (_listed([data["name"] for data in manifest["data"]]) for manifest in (old, new))
        differences.append(
            f"data was {was}, now {now}" if was != now else f"data {now} has other rows or labels"
        )
    same_runs = old["run_count"] == new["run_count"]
    for name in setting_names(old):
        before, after = column(old, name), column(new, name)
        if name in _FILE_OPTIONS or before == after or (not same_runs and _listed(before) == _listed(after)):
            continue
        if name != "epochs" or (same_runs and _goes_back(old, before, after, store)):
            differences.append(f"{name} was {_listed(before)}, now {_listed(after)}")
    if not differences and (old["groups"], old["folds"]) != (new["groups"], new["folds"]):
        differences.append("the runs' networks, terms or order differ")
    if differences:
        raise InputError(
            f"{store.folder} holds a different study ({'; '.join(differences[:6])}); give another --out"
        )


def _goes_back(old: Manifest, before: list[int], after: list[int], store: StudyFolder) -> bool:
    firsts = (group["runs"][0][0] for group in old["groups"])
    return any(
        after[run] < before[run] and after[run] < store.epochs_trained(n) for n, run in enumerate(firsts)
    )


def _listed(values: list[Any]) -> str:
    distinct = list(dict.fromkeys("unset" if value is None else str(value) for value in values))
    return (
        ",".join(distinct)
        if len(distinct) <= 6
        else f"{len(distinct)} values from {distinct[0]} to {distinct[-1]}"
    )
