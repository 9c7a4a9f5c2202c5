"""The estimator's warm fit against scikit-learn's MLPRegressor. Run: python benchmarks/estimator.py"""

import warnings
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits
from timing import median_seconds, print_table

from relae_jax import RelationalAutoencoder

LATENT, BATCH = 16, 128


def compare_fits(hidden: int, epochs: int) -> list[dict[str, object]]:
    """The same layers, batch and epochs, in float32 for both.

    bae is the peer's own job. rae adds the Gram term. The default fits PCA, adds affinities and is guarded.
    """
    x = (load_digits().data / 16).astype(np.float32)
    peer = MLPRegressor(
        hidden_layer_sizes=(hidden, LATENT, hidden),
        batch_size=BATCH,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )
    make = partial(RelationalAutoencoder, LATENT, hidden=hidden, batch_size=BATCH, epochs=epochs)
    ours = {name: make(model=name, activation="relu", code_activation="relu") for name in ("bae", "rae")}
    ours["default"] = make()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        jobs = {name: partial(estimator.fit, x) for name, estimator in ours.items()}
        fit_peer = partial(peer.fit, x, x)
        seconds = median_seconds(
            jobs | {"peer": fit_peer, "alone": threadpool_limits.wrap(1)(fit_peer)}, 5, pause=0.2
        )
    seconds["peer"] = min(seconds["peer"], seconds["alone"])  # small products may be quicker on one thread
    return [
        {
            "layers": f"64-{hidden}-{LATENT}-{hidden}-64",
            "epochs": epochs,
            "model": name,
            "fit (s)": seconds[name],
            "MLPRegressor (s)": seconds["peer"],
            "speed-up": seconds["peer"] / seconds[name],
            "target": ">= 2",
            "mse": float(np.mean((estimator.inverse_transform(estimator.transform(x)) - x) ** 2)),
            "MLPRegressor's mse": float(np.mean((peer.predict(x) - x) ** 2)),
        }
        for name, estimator in ours.items()
    ]


def main() -> None:
    print_table(
        [row for hidden in (128, 256) for epochs in (20, 100) for row in compare_fits(hidden, epochs)]
    )


if __name__ == "__main__":
    main()
