"""Every setting of a run. One word serves as flag, sweep axis and results column.

A setting that changes a shape or the program is in `Spec`. A number that does not is in `Hyper`,
and is swept under `vmap` with no recompile. `defaults.py` holds the defaults that follow the data.
"""

from dataclasses import dataclass
from typing import Literal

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
    """Hold out no fifth: for the final model, once its settings are chosen."""
    scaling: Literal["auto", "weighted", "minmax", "standard", "none"] = "auto"
    """How inputs are scaled; fitted on the training rows. Tables: weighted, which is auto, then centred,
    with less weight on a wide table's columns that vary with no other."""


@dataclass(frozen=True)
class Spec:
    """The network and the program. Runs that share these compile together."""

    model: str = "rae"
    """bae gae sae dae vae cae rae rsae rdae rvae ae-wd b-ae m-ae ae-bd knn-rae. Add parts with +, as in
    ae-wd+relational. Tables: knn-rae+relational+weight-decay."""
    network: str = "dense"
    """dense, conv, or a name given to register_network."""
    hidden: tuple[int, ...] = (256,)
    """Widths (channels for conv) between input and code. With none, the encoder is one layer.
    Tables: 128, or twice the code if that is wider."""
    latent: int = 32
    """Width of the code. Tables: half the columns, at most 16."""
    depth: int | None = None
    """This many encoder layers, each as wide as the code, in place of the hidden widths."""
    width_rule: bool = False
    """Take the hidden widths from paper 1's rule: each is the log of the last, down to the code's."""
    activation: Activation = "relu"
    """Follows each hidden layer."""
    code_activation: Activation | None = None
    """Follows the code layer. Unset: sigmoid or tanh if that is the activation, else linear."""
    output: Literal["auto", "sigmoid", "linear"] = "auto"
    """auto: sigmoid for pixels and for cross-entropy, else linear."""
    tied: bool = False
    """The decoder uses the encoder's weights, transposed."""
    init: Literal["xavier", "fan-in", "he"] = "xavier"
    """fan-in is paper 1's U(-1/sqrt(inputs), 1/sqrt(inputs))."""
    loss: Literal["squared", "cross-entropy"] = "squared"
    """The reconstruction error."""
    relation: Literal["dot", "centred", "cosine"] = "dot"
    """The similarity that the Gram term keeps. Tables: centred."""
    units: Literal["unit-free", "literal"] = "unit-free"
    """unit-free divides each error by that of its best constant predictor; literal keeps the sums."""
    neighbours: int = 5
    """Neighbours of each row, for knn-rae and gae."""
    kernel: Literal["heavy-tailed", "cosine"] = "heavy-tailed"
    """How knn-rae compares codes: by distance, or by angle. Tables: cosine."""
    optimizer: Literal["adam", "sgd", "momentum"] = "adam"
    """momentum is SGD with momentum."""
    schedule: Literal["cosine", "linear", "exponential", "constant"] = "cosine"
    """How the learning rate falls, to a hundredth of itself over decay-epochs."""
    batch_size: int = 128
    """Rows a step; all of them where there are fewer. Tables: 64, or 256 from 50,000 rows."""
    pretrain_epochs: int = 0
    """Epochs of greedy pretraining for each dense layer, before the whole network trains."""
    precision: Literal["float32", "bfloat16", "highest"] = "float32"
    """The operands of matrix products. On a GPU float32 is TF32, and highest is full float32."""
    implementation: Literal["auto", "plain", "fused"] = "auto"
    """The last layer's form. fused is the Hopper GPU kernel."""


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
    check_every: int = 1
    """Epochs between the checks of keep-best."""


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
    """Unset: 0.002 for adam (tables: 0.005), 0.2 for sgd, 0.02 for momentum."""
    momentum: float = 0.9
    """For the momentum optimizer."""
    decay_epochs: float | None = None
    """Length of the schedule. Unset: the epochs that the study was started with."""
    warmup_epochs: float = 0.0
    """The learning rate rises from zero over these epochs."""
    tolerance: float = 0.0
    """A run has converged when its epoch loss changes by at most this. 0: never."""
    patience: int = 3
    """Epochs in a row for which the change must stay within the tolerance."""
    weight_decay: float = 1e-5
    """Weight of the squared norm of the weights (sae, rsae). Tables: 0.001."""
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
