"""A small α sweep on the bundled digits: what `python train.py` runs, and a config to start from.

python train.py configs/quick.py && python evaluate.py runs/quick

It works offline and takes under half a minute on two cores. The held-out MSE rises with α.
"""

from relae_jax import Study

study = Study(data="digits", model="rae", sweep={"alpha": "0:1:6"})
