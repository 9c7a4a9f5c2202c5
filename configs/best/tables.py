"""The default, on twelve UCI tables in five folds.

    python train.py configs/best/tables.py --out runs/tables
    python evaluate.py runs/tables

A few minutes on a CPU. It sets nothing: docs/which-model.md has the rules that each table's size selects.
"""

from relae_jax import Study

NARROW = ["dermatology", "hepatitis", "ionosphere", "iris", "sonar"]
WIDE = ["arrhythmia", "cnae9", "isolet", "madelon", "musk1", "secom", "semeion"]

study = Study(folds=5, sweep={"data": sorted(NARROW + WIDE)})
