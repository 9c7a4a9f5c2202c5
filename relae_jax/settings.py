"""Every setting of a run. One word serves as flag, sweep axis and results column.

A setting that changes a shape or the program is in `Spec`. A number that does not is in `Hyper`,
and is swept under `vmap` with no recompile. The values here are those of a named model. `study/defaults.py`
holds the ones that follow the data, and `study/recipe.py` those of a run that names no model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from relae_jax.errors import InputError

Activation = Literal["relu", "gelu", "silu", "elu", "leaky-relu", "softplus", "tanh", "sigmoid", "linear"]


@dataclass(frozen=True)
class Split:
    """Which rows a run trains on."""

    seed: int = 0
    """Seeds the split, the initial weights, the batches and the noise."""
    folds: int | None = None
    """Train all K folds of the training split. Unset: hold out the data's test split, else a fifth."""
    validation: float = 0.0
    """Share of the training rows set aside for choosing between runs; gives the val_* columns."""
    all_rows: bool = False
    """Train on every row but the data's own test split: for the final model, once its settings are chosen."""
    scaling: Literal["auto", "geometry", "weighted", "minmax", "standard", "none"] = "auto"
    """How inputs are scaled; fitted on the training rows. With no model: geometry, which gives columns
    that share a unit one scale. A named model on a table: weighted, which is auto, then centred, with less
    weight on a wide table's columns that vary with no other."""


@dataclass(frozen=True)
class Spec:
    """The network and the program. Runs that share these compile together."""

    model: str = "rae"
    """bae gae sae dae vae cae rae rsae rdae rvae ae-wd b-ae m-ae ae-bd knn-rae. Add parts with +, as in
    ae-wd+relational. Unset: a network that starts as PCA and keeps neighbourhoods, with its own defaults for
    the other settings (docs/which-model.md). Those shown here are a named model's."""
    network: str = "dense"
    """dense, conv, pca (which starts as PCA), or a name given to register_network."""
    hidden: tuple[int, ...] = (256,)
    """Widths (channels for conv) between input and code. With none, the encoder is one layer.
    Tables: 128, or twice the code if that is wider."""
    latent: int = 32
    """Width of the code. Tables: half the columns, at most 16."""
    quiet_units: int = 4
    """How many of the code's units, the last, the part +quiet takes. With all of them the code is a map."""
    tower: tuple[int, ...] = (128, 128, 128, 128)
    """The pca network's widths between input and quiet units. A map has the hidden widths there."""
    depth: int | None = None
    """This many encoder layers, each as wide as the code, in place of the hidden widths."""
    width_rule: bool = False
    """Take the hidden widths from paper 1's rule: each is the log of the last, down to the code's."""
    activation: Activation = "relu"
    """Follows each hidden layer."""
    code_activation: Activation | None = None
    """Follows the code layer. Unset: sigmoid or tanh if that is the activation, else linear. That of
    the pca network is linear."""
    output: Literal["auto", "sigmoid", "linear", "counts"] = "auto"
    """auto: sigmoid for pixels and for cross-entropy, counts for the likelihoods of counts, else linear."""
    tied: bool = False
    """The decoder uses the encoder's weights, transposed."""
    init: Literal["xavier", "fan-in", "he", "lecun"] = "xavier"
    """fan-in is paper 1's U(-1/sqrt(inputs), 1/sqrt(inputs))."""
    start_from: str | None = None
    """A model file. Every run begins with its network, weights and preprocessing."""
    loss: str = "squared"
    """The reconstruction error: squared, cross-entropy, poisson, negative-binomial, or a name given to
    register_likelihood."""
    relation: Literal["dot", "centred", "cosine"] = "dot"
    """The similarity that the Gram term keeps. Tables: centred."""
    gram_gradient: Literal["reviving", "literal"] = "reviving"
    """reviving also pulls on a similarity that has fallen under the cut; literal is the exact gradient."""
    units: Literal["unit-free", "literal"] = "unit-free"
    """unit-free divides each error by that of its best constant predictor; literal keeps the sums."""
    neighbours: int = 5
    """Neighbours of each row, for knn-rae, gae and +quiet."""
    kernel: Literal["heavy-tailed", "cosine"] = "heavy-tailed"
    """How knn-rae compares codes: by distance, or by angle. Tables: cosine."""
    optimizer: str = "adam"
    """adam, adamw, muon, sgd, momentum (SGD with momentum), or a name given to register_optimizer."""
    schedule: Literal["cosine", "linear", "exponential", "constant"] = "cosine"
    """How the learning rate falls, to a hundredth of itself over decay-epochs."""
    batch_size: int = 128
    """Rows a step; all of them where there are fewer. Tables: 64, or 256 from 50,000 rows."""
    pretrain_epochs: int = 0
    """Epochs of greedy pretraining for each dense layer, before the whole network trains."""
    precision: Literal["auto", "float32", "bfloat16", "highest"] = "auto"
    """The operands of matrix products in training. auto is bfloat16 where the hardware has it and the
    network is large enough to gain. On a GPU float32 is TF32, and highest is full float32."""
    implementation: Literal["auto", "autodiff", "plain", "fused"] = "auto"
    """How the stock reconstruction and Gram terms get their gradient: by autodiff of their definition, by
    the hand-derived plain form, or by the fused kernel for Hopper GPUs."""


@dataclass(frozen=True)
class Duration:
    """How long runs train, and which of them are kept."""

    epochs: int | None = None
    """Passes over the training rows. Unset: enough for 3,000 steps, and at least 10. Tables: 1,000 steps,
    and at least 10 passes or 500,000 rows."""
    halve_at: tuple[int, ...] = ()
    """Epochs at which the worse half of each fold's runs is dropped. Needs --validation."""
    halve_by: str = "mse"
    """The validation metric that halving goes by."""
    keep_best: str | None = None
    """Keep each run's best epoch by this validation metric, such as mse or error."""
    guard: bool = False
    """Keep the start unless an epoch beats it in MSE and recall (a map: in recall), on the validation rows or
    else on a tenth of the training rows, at most 500. A run with alpha above 0 keeps its last epoch, and
    with keep-best that metric decides. On where no model is named."""
    check_every: int = 1
    """Epochs between the checks of keep-best and of the guard."""


@dataclass(frozen=True)
class Hyper:
    """Numbers that are swept with no recompile."""

    alpha: float = 0.3
    """Weight of the Gram term; the reconstruction gets 1 - alpha."""
    quantile: float = 0.5
    """The Gram term's threshold, as a quantile of the training rows' similarities."""
    threshold: float | None = None
    """An absolute threshold, in place of the quantile."""
    learning_rate: float | None = None
    """Unset: 0.002 for adam and adamw (tables: 0.005), 0.005 for muon, 0.2 for sgd, 0.02 for momentum."""
    momentum: float = 0.9
    """For the momentum optimizer."""
    clip_norm: float = 0.0
    """The gradient is shortened to this length where it is longer. 0: never."""
    dropout: float = 0.0
    """Share of the hidden units that each step drops, in the dense and pca networks."""
    decay_epochs: float | None = None
    """Length of the schedule. Unset: the epochs that the study was started with."""
    warmup_epochs: float = 0.0
    """The learning rate rises from zero over these epochs."""
    tolerance: float = 0.0
    """A run has converged when its epoch loss changes by at most this. 0: never."""
    patience: int = 3
    """Epochs in a row for which the change must stay within the tolerance."""
    weight_decay: float = 1e-5
    """Weight of the squared norm of the weights (sae, rsae; tables: 0.001), and the decay of adamw and
    muon (0.01 for other models)."""
    sparsity_weight: float = 0.1
    """Weight of the activation sparsity term."""
    sparsity_target: float = 0.05
    """The mean activation that it asks for."""
    kl_weight: float = 1.0
    """Weight of the KL term within the ELBO (vae, rvae)."""
    contraction_weight: float = 0.01
    """Weight of the encoder Jacobian's squared norm (cae)."""
    wasserstein_weight: float = 1.0
    """Weight of the squared Gaussian Wasserstein distance (ae-wd)."""
    mahalanobis_weight: float = 1.0
    """Weight of the Mahalanobis error (m-ae)."""
    shrinkage: float = 0.1
    """How far its covariance is shrunk towards the identity."""
    bhattacharyya_weight: float = 1.0
    """Weight of the Bhattacharyya distance (ae-bd)."""
    ridge: float = 0.1
    """Added to both of its covariances, in units of the mean variance."""
    neighbour_weight: float = 0.3
    """Weight of the contrast between neighbours' codes (knn-rae). Tables: 0.25."""
    contrast_share: float = 1.0
    """Share of the code's units that the contrast acts on; the rest serve the reconstruction alone."""
    temperature: float = 0.12
    """Divides the similarities of the cosine kernel; lower keeps finer neighbourhoods."""
    neighbour_share: float = 1.0
    """Share of rows paired with a neighbour; the rest are paired with themselves, corrupted anew."""
    affinity_weight: float = 5.0
    """Weight of the divergence between neighbourhoods in the rows and in the code (+affinity)."""
    perplexity: float = 10.0
    """About how many rows of a batch such a neighbourhood holds."""
    quiet_weight: float = 3.0
    """Weight of the contrast on the quiet units (+quiet)."""
    quiet_volume: float = 0.05
    """The spread of those units, as a share of the other units'."""
    partner_noise: float = 1.5
    """Noise on the neighbour that they are contrasted with, in units of PCA's root mean squared error."""
    partner_warp: float = 0.0
    """For images: that neighbour's random affine distortion, and its shift in quarters of the height."""
    kernel_power: float = 1.25
    """That contrast's kernel is (1 + squared distance) to minus this power."""
    exaggeration: float = 1.0
    """Its pull between neighbours starts this many times as strong, and eases over 70% of decay-epochs."""
    layout_weight: float = 0.3
    """Weight of the correlation between distances in the rows and in the code (+layout)."""
    noise: float = 1.0
    """Denoising models: Gaussian noise, in standard deviations of the inputs. Tables: 0.35."""
    mask: float = 0.0
    """Denoising models: share of cells set to zero."""
    swap: float = 0.0
    """Denoising models: share of cells taken from another row of the batch. Tables: 0.15."""
    warp: float = 0.0
    """Denoising models, images: largest change to each entry of an affine map."""
    shift: float = 0.0
    """Denoising models, images: largest shift in pixels."""
    crop: float = 0.0
    """Denoising models, images: largest share of each side that is cropped away."""
    flip: float = 0.0
    """Denoising models, images: chance of a left-right flip."""
    colour: float = 0.0
    """Denoising models, images: strength of brightness, contrast, saturation and tint changes."""


BUILT_IN = {field.name: field for part in (Split, Spec, Duration, Hyper) for field in fields(part)}
STATISTICS = ("mean", "std", "variance", "entropy", "constant_error")
"""Of the training rows. Terms read them beside the settings."""
RESERVED = (
    "run",
    "data",
    "fold",
    "status",
    "epochs_trained",
    "kept_epoch",
    "uses_labels",
    "our_reading",
    "study",
    "study_run",
    "split_hash",
)
"""The results table's own columns."""
STUDY_KEYWORDS = ("sweep", "runs", "samples", "baselines", "metrics")

OWN_SETTINGS: dict[str, list[Any]] = {}
"""The settings of users' parts, each with every default that it was declared with. Those of a run come
from its own parts."""


def declare(defaults: Mapping[str, Any], may_be_built_in: bool = False) -> None:
    """Make these names known as settings."""
    for name, default in defaults.items():
        if name in BUILT_IN and not may_be_built_in:
            raise InputError(f"{name} is a built-in setting; set it in the Study")
        if name in STATISTICS:
            raise InputError(f"{name} is a statistic of the training rows; give the setting another name")
        if name in (*RESERVED, *STUDY_KEYWORDS) or not name.isidentifier():
            raise InputError(f"a setting cannot be called {name!r}; give it another name")
        if not isinstance(default, str) and not hasattr(default, "__float__"):
            raise InputError(f"the default of {name} must be a number or a word, not {default!r}")
    for name in defaults.keys() - BUILT_IN.keys():
        OWN_SETTINGS.setdefault(name, []).append(defaults[name])
