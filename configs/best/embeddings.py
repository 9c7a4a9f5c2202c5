"""Embeddings shortened to 64 units for nearest-neighbour search: the default, wider and for longer.

    python train.py configs/best/embeddings.py --data embeddings.npz --out runs/embeddings
    python evaluate.py runs/embeddings

Sized for some 20,000 rows. docs/which-model.md has its recall and its cost.
"""

from relae_jax import Study

study = Study(
    latent=64,
    hidden=(2048,),
    quiet_units=0,
    affinity_weight=30,
    perplexity=30,
    batch_size=1024,
    learning_rate=0.01,
    warmup_epochs=2,
    epochs=50,
    check_every=5,
)
