"""Filling missing cells by iterating the reconstruction, beside scikit-learn's imputers.

Run: python benchmarks/imputation.py, with scikit-learn 1.10. A tenth of all the cells are hidden. The
figure is the root mean squared error on the test rows' hidden cells, in units of each column's range.
"""

import time
import warnings

import numpy as np
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.preprocessing import minmax_scale
from timing import print_table

import relae_jax
from relae_jax import RelationalAutoencoder

TABLES = ("dermatology", "ionosphere", "sonar", "musk1", "semeion")


def iterated(model: relae_jax.TrainedModel, x: np.ndarray, rounds: int = 10) -> np.ndarray:
    filled = x
    for _ in range(rounds):
        filled = np.where(np.isnan(x), model.reconstruct(filled), x)
    return filled


def errors(name: str) -> dict[str, object]:
    random, whole = np.random.default_rng(0), minmax_scale(np.asarray(relae_jax.load_data(name).x, float))
    whole = random.permutation(whole)
    hidden = random.random(whole.shape) < 0.1
    x, first = np.where(hidden, np.nan, whole), len(whole) * 4 // 5
    fitters = {
        "default": lambda: iterated(RelationalAutoencoder(None).fit(x[:first]).model_, x[first:]),
        "dae": lambda: iterated(RelationalAutoencoder(None, model="dae").fit(x[:first]).model_, x[first:]),
        "KNN": lambda: KNNImputer().fit(x[:first]).transform(x[first:]),
        "iterative": lambda: (
            IterativeImputer(n_nearest_features=50, random_state=0).fit(x[:first]).transform(x[first:])
        ),
        "mean": lambda: SimpleImputer().fit(x[:first]).transform(x[first:]),
    }
    row: dict[str, object] = {"table": name}
    for method, fill in fitters.items():
        start, gaps = time.perf_counter(), (fill() - whole[first:])[hidden[first:]]
        row |= {method: float(np.sqrt(np.nanmean(gaps**2))), f"{method}, s": time.perf_counter() - start}
    return row


if __name__ == "__main__":
    warnings.filterwarnings("ignore", r"\[IterativeImputer\]")
    print_table(list(map(errors, TABLES)))
