"""Several evaluated studies as one table, which can be reported on like a study."""

import json
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from relae_jax.core.stack import Stack
from relae_jax.data.folds import Fold
from relae_jax.data.origin import fingerprint
from relae_jax.errors import InputError
from relae_jax.evaluation.baselines import BASELINES
from relae_jax.evaluation.study import Names, evaluate_results, remembered
from relae_jax.metrics import METRICS, SUFFIX, as_names
from relae_jax.results.results import Results
from relae_jax.results.selection import REPEAT, best_runs, find_run, runs_of, score_columns
from relae_jax.storage.files import write_bytes
from relae_jax.storage.manifest import setting_names
from relae_jax.storage.report_files import REPORT
from relae_jax.storage.scores import FOLD_COLUMNS, first_runs
from relae_jax.storage.store import MANIFEST
from relae_jax.storage.table import RESULTS, write_csv
from relae_jax.storage.trained import TrainedModel

COMPARED = "comparison.json"


class Comparison:
    """What `evaluate` returns for several studies. It has the members of `Results` that reports use.

    Runs are numbered through all the studies. The table gains `study`, `study_run` (the run's number
    there) and `split_hash`, which is equal exactly where the data and the held-out rows are.
    """

    def __init__(self, studies: Sequence[Results], folder: Path | None = None) -> None:
        self.studies, self.folder = dict(zip(_study_names(studies), studies, strict=True)), folder
        self._starts = np.cumsum([0, *(len(runs_of(study.table)) for study in studies)]).tolist()
        self.table = self._joined_table()
        # Settings that differ between the studies belong to their models, but baselines need them as axes.
        runs = runs_of(self.table).groupby("data")
        shared = [name for name in (*FOLD_COLUMNS, "latent") if name in self.table and name not in REPEAT]
        differing = [name for name in shared if runs[name].nunique(dropna=False).max() > 1]
        self.axes = list(dict.fromkeys([*(axis for study in studies for axis in study.axes), *differing]))

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """As much of one as a report reads."""
        manifests = [study.manifest for study in self.studies.values()]
        first, names = manifests[0]["settings"], dict.fromkeys(n for m in manifests for n in setting_names(m))
        shared = {n: v for n, v in first.items() if all(m["settings"].get(n) == v for m in manifests)}
        groups = [
            {"runs": [[start + run for run in runs] for runs in group["runs"]]}
            for start, manifest in zip(self._starts, manifests, strict=False)
            for group in manifest["groups"]
        ]
        by_run = {name: runs_of(self.table)[name].tolist() for name in names if name not in shared}
        return {
            "settings": shared,
            "settings_by_run": by_run,
            "groups": groups,
            "packages": manifests[-1]["packages"],
        }

    @cached_property
    def curves(self) -> pd.DataFrame:
        parts = zip(self._starts, (study.curves for study in self.studies.values()), strict=False)
        renumbered = [curves.assign(run=curves["run"] + start) for start, curves in parts]
        return pd.concat(renumbered, ignore_index=True)

    def best(self, metric: str = "error", by: str | Iterable[str] = ()) -> pd.DataFrame:
        """As `Results.best`; `by="study"` gives each study's own."""
        return best_runs(self.table, metric, by)

    def model(self, run: int | None = None, **settings: Any) -> TrainedModel:
        study, own = self._locate(find_run(self.table, settings if run is None else settings | {"run": run}))
        return study.model(own)

    def fold(self, run: int) -> Fold:
        study, own = self._locate(run)
        return study.fold(own)

    def stack(self, run: int) -> Stack:
        study, own = self._locate(run)
        return study.stack(own)

    def __repr__(self) -> str:
        return f"Comparison({', '.join(self.studies)}; {self._starts[-1]} runs)"

    def _locate(self, run: int) -> tuple[Results, int]:
        row = self.table.iloc[find_run(self.table, {"run": run})]
        return self.studies[row["study"]], int(row["study_run"])

    def _joined_table(self) -> pd.DataFrame:
        settings = [name for study in self.studies.values() for name in setting_names(study.manifest)]
        data_names: dict[str, str] = {}
        parts: list[pd.DataFrame] = []
        scores: list[str] = []
        for start, (name, study) in zip(self._starts, self.studies.items(), strict=False):
            columns = score_columns(study.table, setting_names(study.manifest))
            headings = {own: score + SUFFIX if score in settings else score for score, own in columns.items()}
            scores += headings.values()
            data, split = _data_and_splits(name, study, data_names)
            table = study.table.rename(columns=headings).assign(data=data, run=study.table["run"] + start)
            own = pd.DataFrame({"study": name, "study_run": study.table["run"], "split_hash": split})
            parts.append(pd.concat([table[["run"]], own, table.drop(columns="run")], axis=1))
        table, scores = pd.concat(parts, ignore_index=True), list(dict.fromkeys(scores))
        # A baseline that several studies fitted on the same rows is shown once, and belongs to none.
        keys = [name for name in ("model", "split_hash", *FOLD_COLUMNS, "latent") if name in table]
        baselines = table[table["run"].isna()].drop_duplicates(keys).assign(study=None)
        table = pd.concat([runs_of(table), baselines], ignore_index=True)
        table = table[[*table.columns.drop(scores), *scores]]
        attrs = [study.table.attrs for study in self.studies.values()]
        described = {name: about for own in attrs for name, about in own.get("metrics", {}).items()}
        awaited = {name for own in attrs for name in own.get("awaited", ())}
        awaited |= {name for own in attrs for name in described.keys() - own.get("metrics", {})}
        details = {
            "metrics": described,
            "awaited": sorted(awaited),
            "notes": list(dict.fromkeys(note for own in attrs for note in own.get("notes", ()))),
        }
        table.attrs = {key: value for key, value in details.items() if value}
        return table


def compare(
    studies: Sequence[Results], out: str | Path | None, baselines: Names, metrics: Names, progress: bool
) -> Comparison:
    """Score each study with the metrics and baselines of all, and write their joint table in `out`."""
    folder = None if out is None else _checked_folder(Path(out).expanduser().absolute())
    folders = [study.folder.resolve() for study in studies if study.folder]
    if not studies or len(set(folders)) < len(folders):
        raise InputError("give one or more studies to compare, and each of them once")
    everyones = [remembered(study) for study in studies]
    metrics, baselines = as_names(metrics), as_names(baselines)
    metrics += [name for own in everyones for name in own["metrics"] if name in METRICS]
    others = [name for own in everyones for name in own["baselines"] if name in BASELINES]
    for study in studies:
        study.table = evaluate_results(
            study, baselines=baselines, metrics=metrics, progress=progress, baselines_if_possible=others
        )
    for name in {name for study in studies for name in study.table.attrs.get("metrics", {})}:
        known = [study.table.attrs.get("metrics", {}).get(name) for study in studies]
        if len({about["definition"] for about in known if about}) > 1:
            raise InputError(
                f"the studies define the metric {name} differently; give --config FILE, which registers it"
            )
    comparison = Comparison(studies, folder)
    if folder:
        write_bytes(folder / COMPARED, json.dumps({"studies": list(map(str, folders))}, indent=1).encode())
        write_csv(comparison.table, folder / RESULTS)
    return comparison


def _checked_folder(folder: Path) -> Path:
    if folder.is_file():
        raise InputError(f"{folder} is a file; --out takes a folder")
    replaced = [MANIFEST] if (folder / COMPARED).exists() else [MANIFEST, RESULTS, REPORT]
    if held := [name for name in replaced if (folder / name).exists()]:
        raise InputError(f"{folder} holds {held[0]}, which is no comparison's; give another --out")
    return folder


def _study_names(studies: Sequence[Results]) -> list[str]:
    """Each folder's name, with as many of its parents as tell it from the others."""
    paths = [(study.folder or Path(f"study {number}")).resolve() for number, study in enumerate(studies, 1)]
    names: list[str] = []
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            break
    return names


def _data_and_splits(name: str, study: Results, data_names: dict[str, str]) -> tuple[list[str], list[str]]:
    """Each row's data set and split. `data_names`, by fingerprint, gives the same rows one name."""
    first, hashed, names, splits = first_runs(study.table), cache(fingerprint), {}, {}
    for run in first.unique().tolist():
        fold, data = study.fold(run), study.table.at[run, "data"]
        rows = hashed(fold.train.dataset)
        names[run] = data_names.setdefault(rows, f"{data} ({name})" if data in data_names.values() else data)
        splits[run] = _split_hash(rows, fold)
    return [names[run] for run in first], [splits[run] for run in first]


def _split_hash(data: str, fold: Fold) -> str:
    is_test = fold.held_out.dataset is not fold.train.dataset
    rows = np.sort(fold.held_out.indices).astype(np.int64)
    digest = xxhash.xxh3_64_hexdigest(f"{data} {is_test}".encode() + rows.tobytes())
    return "s" + digest[:11]  # never a number
