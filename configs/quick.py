"""A small α sweep on the bundled digits: what `python train.py` runs, and a config to start from.

python train.py configs/quick.py && python evaluate.py runs/quick

It works offline, and takes about half a minute on two cores. It names no model, so α = 0 is the default
method. The held-out MSE rises with α.
"""

from relae_jax import Study

study = Study(data="digits", sweep={"alpha": "0:1:6"})
