"""Begin a study from a trained model: its network, its weights and its preprocessing."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xxhash

from relae_jax.core import trees
from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold, Rows, restore_fold
from relae_jax.data.matching import conform
from relae_jax.errors import InputError
from relae_jax.networks.network import Weights
from relae_jax.settings import OWN_SETTINGS, Hyper, Spec, Split
from relae_jax.storage.row_hashes import row_hashes, sampled_hashes
from relae_jax.storage.trained import TrainedModel

OF_THE_NETWORK = ("network", "hidden", "latent", "activation", "code_activation", "output", "tied")
NOT_INHERITED = ("depth", "width_rule", "pretrain_epochs", "precision", "implementation", "decay_epochs")


@dataclass(frozen=True, eq=False)
class WarmStart:
    path: Path
    model: TrainedModel

    @classmethod
    def read(cls, path: str) -> "WarmStart":
        file = Path(path).expanduser().absolute()
        if not file.is_file():
            hint = "; save one of its runs with relae export" if file.is_dir() else ""
            raise InputError(f"start_from takes a model file, and {path} is none{hint}")
        return cls(file, TrainedModel.load(file))

    @cached_property
    def digest(self) -> str:
        """Of the weights. It stands for the file, which may move."""
        leaves = jax.tree.leaves(self.model.params)
        return xxhash.xxh3_64_hexdigest(b"".join(np.asarray(leaf).tobytes() for leaf in leaves))

    @property
    def uses_labels(self) -> bool:
        return bool(self.model.settings.get("uses_labels"))

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those that follow from the model: its network, and its objective unless `model` is given."""
        trained = self.model.settings
        fixed = {name: getattr(self.model.architecture, name) for name in OF_THE_NETWORK}
        if (a := self.model.architecture).network == "pca":
            fixed |= {"quiet_units": a.quiet_units} | ({"tower": a.tower} if a.tower else {})
        fixed |= {"scaling": trained["scaling"], "depth": None, "width_rule": False, "pretrain_epochs": 0}
        for name, value in fixed.items():
            if given.get(name) not in (value, None, "auto", trained.get(name)):
                raise InputError(f"{name} comes from {self.path.name}, where it is {value}; leave it out")
        names = [field.name for part in (Spec, Hyper) for field in fields(part)] + list(OWN_SETTINGS)
        kept = ["loss"] if "model" in given else [name for name in names if name not in NOT_INHERITED]
        if "optimizer" in given and "learning_rate" in kept:
            kept.remove("learning_rate")
        inherited = {
            name: trained[name] for name in kept if trained.get(name) is not None and name not in given
        }
        return inherited | fixed | {"start_from": str(self.path)}

    def lined_up(self, data: Dataset) -> Dataset:
        return lined_up(data, self.model.columns, self.model.shape)

    def preprocessing(self, fold: Fold) -> Fold:
        return restore_fold(
            fold.train.dataset, fold.seed, fold.index, fold.indices(), self.model.preprocessor
        )

    def weights(self, fresh: Weights) -> Weights:
        """`fresh` with the model's values. What the model lacks, such as a variance, stays fresh."""
        trained, merged = trees.named(self.model.params), trees.named(jax.tree.map(np.array, fresh))
        for name in merged.keys() & trained.keys():
            if merged[name].ndim == trained[name].ndim:  # an encoder's last layer may hold a variance too
                trees.copy_overlap(merged[name], trained[name])
        return trees.filled(fresh, trees.nested(merged))

    def check_unseen(self, folds: list[Fold], name: str, split: Split) -> list[str]:
        """Refuse held-out rows that the model was trained on. Returns notes on what else it has seen."""
        notes = []
        for fold in folds:
            if self._has_seen(fold.held_out, fold, name, split):
                raise InputError(
                    f"{self.path.name} was trained on rows that this study holds out, which would "
                    "flatter its scores; keep that model's --seed and split, or give other data or --all-rows"
                )
            if self.model.seen is not None and self._has_seen(fold.validation, fold, name, split):
                notes.append(
                    f"{self.path.name} has seen validation rows: choose by them, but quote held-out scores"
                )
        if self.model.seen is None and any(len(fold.held_out) for fold in folds):
            notes.append(
                f"{self.path.name} does not record its rows: make sure that it saw none of those held out"
            )
        return notes

    def _has_seen(self, rows: Rows, fold: Fold, name: str, split: Split) -> bool:
        if not len(rows):
            return False
        if self.model.seen is None:  # all that is known is the data's name, and how it was split
            trained = self.model.settings
            before = [trained.get(setting) for setting in ("seed", "folds", "all_rows", "fold")]
            same_split = before == [split.seed, split.folds, False, fold.index]
            same_data = name != "data" and trained.get("data") == name  # arrays are all called "data"
            return same_data and rows.dataset is fold.train.dataset and not same_split
        # Where rows repeat, some held-out ones equal training rows in any study. Only more than that counts.
        hashes = row_hashes(rows.dataset.x, rows.indices)
        repeated = np.isin(hashes, sampled_hashes(fold, with_validation=rows is not fold.validation))
        return bool((np.isin(hashes, self.model.seen) & ~repeated).sum() > repeated.sum())


def lined_up(data: Dataset, columns: Any, shape: tuple[int, ...]) -> Dataset:
    """The data with a model's columns, in their order and with their categories."""
    if data.columns == columns and data.x.shape[1:] == shape:
        return data
    x = conform(data, columns, shape)
    test = data.test and lined_up(data.test, columns, shape)
    return replace(data, x=x.reshape(-1, *shape) if len(shape) > 1 else x, columns=columns, test=test)
