"""The scikit-learn transformer: a study of one run, on every row that it is given."""

from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from relae_jax.api import only_model, train
from relae_jax.data.arrays import as_array, checked
from relae_jax.data.dataset import Dataset
from relae_jax.data.options import DataOptions
from relae_jax.data.tables.columns import fit_inputs
from relae_jax.data.tables.frames import as_pandas, frame_table
from relae_jax.errors import InputError
from relae_jax.study.checks import DATA_OPTIONS, check_name
from relae_jax.study.study import Study
from relae_jax.training.progress import EpochReport

NOT_PARAMETERS = {
    "latent": "give n_components",
    "seed": "give random_state",
    **dict.fromkeys(("folds", "all_rows"), "it trains on the rows that fit is given"),
    **dict.fromkeys(("data", *DATA_OPTIONS), "every column of X is an input"),
}


class RelationalAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Reduce a table, a sparse matrix or images to `n_components` features.

    Imputation, one-hot coding and scaling are part of the fit. Every column is an input; `y` is never used.
    A parameter left at None takes the default that `relae train` would use for this data.

    Args:
        n_components: Width of the code.
        model: A name such as "rae", "rdae", "ae-wd" or "knn-rae".
        random_state: Seeds the initial weights, the batches and the noise.
        verbose: Whether to show a progress bar.
        **settings: Any other field of `relae_jax.settings`, such as `quantile=0.9`. These, like the named
            ones, work in `set_params` and in a parameter grid.

    Attributes:
        model_: The `TrainedModel`.
        loss_curve_: (n_iter_,) each epoch's training loss.
        n_iter_: The epochs trained.

    >>> from sklearn.datasets import load_wine
    >>> RelationalAutoencoder(4, epochs=2).fit_transform(load_wine().data).shape
    (178, 4)
    """

    def __init__(
        self,
        n_components: int | None = 16,
        *,
        model: str | None = None,
        network: str | None = None,
        hidden: tuple[int, ...] | int | None = None,
        activation: str | None = None,
        alpha: float | None = None,
        noise: float | None = None,
        scaling: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
        **settings: Any,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.network = network
        self.hidden = hidden
        self.activation = activation
        self.alpha = alpha
        self.noise = noise
        self.scaling = scaling
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.verbose = verbose
        self._other_names = tuple(settings)
        self.__dict__.update(settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {name: getattr(self, name) for name in self._other_names}

    def set_params(self, **params: Any) -> Self:
        for name in sorted(params.keys() - self.get_params().keys()):
            _check_parameter(name)
            self._other_names += (name,)
        self.__dict__.update(params)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on a DataFrame, a sparse matrix, or an array: (n, columns), or a stack of images."""
        self.__dict__.pop("model_", None)  # a fit that fails leaves no earlier model behind
        X = self._validated(X, reset=True)
        data = from_frame(X) if isinstance(X, pd.DataFrame) else Dataset(checked(X, "X"))
        study = Study(data=data, all_rows=True, **self._settings())
        reports: list[EpochReport] = []
        self.model_ = only_model(train(study, progress=self.verbose, callbacks=[reports.append]))
        self.loss_curve_ = np.array([report.losses["loss"] for report in reports])
        self.n_iter_ = len(self.loss_curve_)
        self._n_features_out = self.model_.architecture.latent
        self._channels_first = X.ndim > 2 and X.shape != data.x.shape
        self._categories = _categories(X, data)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The codes (n, n_components), in float32."""
        check_is_fitted(self)
        return self.model_.encode(self._validated(X, reset=False))

    def inverse_transform(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Codes to rows in the data's own units: an array, or a DataFrame if any column is categorical."""
        check_is_fitted(self)
        rows = self.model_.decode(check_array(X, estimator=self))
        if not self._categories:
            return np.moveaxis(rows, 3, 1) if self._channels_first else rows
        frame = pd.DataFrame(rows, index=X.index if isinstance(X, pd.DataFrame) else None)
        for position, values in self._categories.items():
            frame[position] = values.take(frame[position].fillna(-1).to_numpy(int), allow_fill=True)
        names = getattr(self, "feature_names_in_", frame.columns)
        if len(names) != frame.shape[1]:  # a column of vectors comes back as a column for each number
            names = [column.name for column in self.model_.columns or ()]
        return frame.set_axis(names, axis=1)

    def score_samples(self, X: Any) -> np.ndarray:
        """(n,) minus each row's mean squared reconstruction error, in scaled units: outliers score low.

        A row whose cells are all missing scores NaN.
        """
        check_is_fitted(self)
        return -self.model_.errors(self._validated(X, reset=False))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, which is minus the `mse` of results.csv."""
        return float(np.nanmean(self.score_samples(X), dtype=np.float64))

    def save(self, path: str | Path) -> None:
        """Write the fitted model as one safetensors file, for `relae_jax.load` and `relae encode`."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _settings(self) -> dict[str, Any]:
        for name in self._other_names:
            _check_parameter(name)
        settings = self.get_params()
        del settings["verbose"]
        settings["latent"], seed = settings.pop("n_components"), settings.pop("random_state")
        settings["seed"] = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        return {name: value for name, value in settings.items() if value is not None}

    def _validated(self, X: Any, reset: bool) -> Any:
        """A DataFrame as it is, and anything else as numbers. An image counts as one row of features."""
        rows = X = as_pandas(X)
        if hasattr(X, "obs_names"):  # an AnnData
            rows = X = X.X
        if not isinstance(X, pd.DataFrame):
            accepted = {"accept_sparse": "csr", "allow_nd": True, "ensure_all_finite": "allow-nan"}
            masked = isinstance(X, np.ma.MaskedArray)  # check_array would drop the mask
            rows = check_array(as_array(X, "X") if masked else X, estimator=self, input_name="X", **accepted)
            rows = as_array(rows, "X")
        flat = X if rows.ndim == 2 else np.empty((0, rows[0].size))
        validate_data(self, flat, reset=reset, skip_check_array=True)
        return rows


def from_frame(frame: pd.DataFrame) -> Dataset:
    """Every column as an input, with no guessing: text and category dtypes are categories, dates numbers."""
    table = frame_table(frame, "the data", DataOptions())
    return fit_inputs(table, range(table.width), DataOptions())


def _check_parameter(name: str) -> None:
    if name in NOT_PARAMETERS:
        raise InputError(f"{name} is not a parameter of RelationalAutoencoder; {NOT_PARAMETERS[name]}")
    check_name(name, "parameter")


def _categories(X: Any, data: Dataset) -> dict[int, Any]:
    """For each categorical column, its values in the frame's own type, in the order of their codes."""
    found, names = {}, [str(name) for name in getattr(X, "columns", ())]
    for position, column in enumerate(data.columns or ()):
        if column.categories is not None:
            has_vectors = len(names) != data.x.shape[1]  # each is spread over several columns
            own = names.index(column.name) if has_vectors else position
            _, first_rows = np.unique(data.x[:, position], return_index=True)  # NaN sorts last
            found[position] = X.iloc[first_rows[: len(column.categories)], own].array
    return found
