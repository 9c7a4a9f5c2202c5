"""Does bfloat16 training give float32's results? MNIST, 784-64, three seeds, three values of α.

Run: python benchmarks/precision.py. On a Hopper GPU, add `--implementation fused` to check the kernel too.
"""

import jax
import tyro
from timing import print_table

import relae_jax


def main(epochs: int = 50, implementation: str = "plain") -> None:
    """Train both precisions on the same seeds, and compare their means on the test images."""
    axes = {"alpha": [0, 0.3, 0.8], "seed": [0, 1, 2]}
    study = relae_jax.Study(data="mnist", model="rae", hidden=(), latent=64, epochs=epochs, sweep=axes)
    full, mixed = (
        relae_jax.evaluate(relae_jax.train(variant))
        .table.query("model == 'rae'")
        .groupby("alpha")[["mse", "error"]]
        .mean()
        for variant in (
            study.replace(precision="float32"),
            study.replace(precision="bfloat16", implementation=implementation),
        )
    )
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {epochs} epochs\n")
    print_table(
        [
            {
                "α": alpha,
                "float32 MSE": full["mse"][alpha],
                "bfloat16 MSE, % above (target ±1)": 100 * (mixed["mse"][alpha] / full["mse"][alpha] - 1),
                "float32 error, %": 100 * full["error"][alpha],
                "bfloat16 error, points above (target ±0.2)": 100
                * (mixed["error"][alpha] - full["error"][alpha]),
            }
            for alpha in full.index
        ]
    )


if __name__ == "__main__":
    tyro.cli(main)
