"""The final model: a run's settings, trained again with no rows held out."""

from dataclasses import replace
from typing import Any

from relae_jax import api
from relae_jax.choosing import find_run
from relae_jax.errors import InputError
from relae_jax.results import Results
from relae_jax.trained import TrainedModel
from relae_jax.training.step import DIVERGED
from relae_jax.validation import DATA_OPTIONS

_NOTHING_TO_CHOOSE: dict[str, Any] = {
    "folds": None,
    "validation": 0,
    "keep_best": None,
    "halve_at": (),
    "tolerance": 0,
}


def refit(
    results: Results, run: int | None = None, *, progress: bool = True, **settings: Any
) -> TrainedModel:
    """Train one run's settings on all rows: `refit(results, 3)`, or `refit(results, alpha=0.5)`.

    The data's own test split stays out. A run that converged, or kept its best epoch, is trained for that
    many epochs, on the same learning-rate schedule.
    """
    run = find_run(results.table, ({"fold": 0} if run is None else {"run": run}) | settings)
    chosen, outcome = results.settings(run), results.table.loc[run]
    if outcome["status"] == "diverged":
        raise InputError(f"run {run} diverged; choose another, or train with a lower learning rate")
    stopped_early = outcome["status"] == "converged" or (outcome["status"] == "done" and chosen["keep_best"])
    epochs = outcome["kept_epoch"] if stopped_early else chosen["epochs"]
    study = results.study(run).replace(all_rows=True, epochs=epochs, **_NOTHING_TO_CHOOSE)
    model = only_model(api.train(study, progress=progress))
    reading = {name: chosen[name] for name in ("data", *DATA_OPTIONS) if name in chosen}
    return replace(model, settings=model.settings | reading)


def only_model(results: Results) -> TrainedModel:
    """The model of a one-run study, unless it diverged."""
    outcome = results.store.read_outcome(0)  # building `results.table` would slow a small fit
    if outcome and outcome["status"][0] == DIVERGED:
        raise InputError(
            f"training diverged in epoch {results.table['epochs_trained'][0]}; "
            f"give a learning_rate below {results.settings(0)['learning_rate']:g}, or scale the inputs"
        )
    return results.model(0)
