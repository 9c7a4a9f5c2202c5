"""The default recipe for tables, on twelve UCI sets.

    python train.py configs/best/tables.py --out runs/tables
    python evaluate.py runs/tables

A few minutes on a CPU. `relae_jax/defaults.py` holds the recipe, and sets the code's width and the
training length from each table's size. docs/which-model.md has its accuracy on each table.
"""

from relae_jax import Study
from relae_jax.study.defaults import TABLE_RECIPE

NARROW = ["dermatology", "hepatitis", "ionosphere", "iris", "sonar"]
WIDE = ["arrhythmia", "cnae9", "isolet", "madelon", "musk1", "secom", "semeion"]

study = Study(**TABLE_RECIPE, folds=5, sweep={"data": sorted(NARROW + WIDE)})
