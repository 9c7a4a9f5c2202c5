"""`python train.py --help`; the same as `relae train`."""

import sys

from relae_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
