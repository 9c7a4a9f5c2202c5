"""`python evaluate.py --help`; the same as `relae evaluate`."""

import sys

from relae_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
