"""One suite for every form of the last layer, against autodiff of its definition.

"fused" needs a Hopper GPU. "interpreted" runs the same kernel on the CPU, in Mosaic GPU's interpreter.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import mosaic_gpu as plgpu

from relae_jax.errors import InputError
from relae_jax.kernels import hopper, hopper_kernel
from relae_jax.kernels.last_layer import Form, Target, check_fused, fused_loss, output_loss
from relae_jax.kernels.products import dense

HAS_HOPPER = getattr(jax.devices()[0], "compute_capability", None) == "9.0"


class Case(NamedTuple):
    batch: int
    width: int
    features: int
    output: str = "sigmoid"
    loss: str = "squared"
    relation: str | None = "dot"
    revive: bool = False

    def form(self, precision="bfloat16"):
        return Form(self.output, self.loss, self.relation, precision, self.revive)


CASES = [
    Case(128, 64, 200),
    Case(100, 30, 30, loss="cross-entropy"),
    Case(64, 8, 130, output="linear", relation=None),
    Case(128, 256, 70, output="linear"),
    Case(150, 100, 65, revive=True),
    Case(200, 130, 100, loss="cross-entropy", relation=None),
    Case(256, 256, 129, output="linear"),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))


@pytest.fixture(params=["plain", "fused", "interpreted"])
def implementation(request, monkeypatch, capsys):
    if request.param == "fused" and not HAS_HOPPER:
        pytest.skip("needs a Hopper GPU")
    if request.param != "interpreted":
        yield request.param
        return
    if jax.__version_info__ < (0, 11) or jax.default_backend() != "cpu":
        pytest.skip("the interpreter multiplies matrices from JAX 0.11, on a CPU")

    def add_product(total, a, b):
        # The interpreter has no preloaded accumulators, and no left operands in registers.
        if isinstance(a, jax.Array):
            return total + jnp.dot(a, b[...], preferred_element_type=jnp.float32)
        return total + hopper_kernel.product(a, b)

    monkeypatch.setattr(hopper_kernel, "add_product", add_product)
    with plgpu.force_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True)):
        yield "fused"
    assert "RACE DETECTED" not in capsys.readouterr().out


def draw(case, seed=0):
    """A layer and a target whose Gram term is cut near the median and pulls about as hard as the error."""
    rng, (n, m, d) = np.random.default_rng(seed), case[:3]
    # Few bits make h w exact in bfloat16, so that few similarities are rounded across the cut.
    h, w = rng.integers(0, 5, (n, m)) / 4, rng.integers(-2, 3, (m, d)) / 16
    b, x = rng.normal(size=d), rng.integers(0, 17, (n, d)) / 16
    y = h @ w + b if case.output == "linear" else 1 / (1 + np.exp(-h @ w - b))
    centre = x.mean(0)
    rows = {"centred": y - centre, "cosine": y / np.linalg.norm(y, axis=1, keepdims=True)}.get(
        case.relation, y
    )
    target = Target(x, 0.7, 1 / (n * np.sum(rows[0] ** 2)), np.quantile(rows @ rows.T, 0.4), centre)
    return jax.tree.map(np.float32, ((h, w, b), target))


def last_layer_loss(h, w, b, target, form, implementation="plain"):
    if implementation == "fused":
        return fused_loss(h, w, b, target, form)
    return output_loss(dense(h, w, form.precision) + b, target, form)


def definition(h, w, b, target, form):
    z = jnp.matmul(h, w, precision="highest") + b
    y = jax.nn.sigmoid(z) if form.output == "sigmoid" else z
    error = jnp.sum((y - target.x) ** 2 if form.loss == "squared" else jax.nn.softplus(z) - target.x * z)

    def similarities(rows):
        rows = rows - target.centre if form.relation == "centred" else rows
        rows = rows / jnp.linalg.norm(rows, axis=1, keepdims=True) if form.relation == "cosine" else rows
        return jnp.matmul(rows, rows.T, precision="highest")

    if not form.relation:
        return target.error_weight * error, (error, jnp.zeros(()))
    (ours, wanted), cut = map(similarities, (y, target.x)), target.threshold
    gram_error = jnp.sum((jnp.where(ours >= cut, ours, 0) - jnp.where(wanted >= cut, wanted, 0)) ** 2)
    fallen = form.revive * jnp.sum((ours - wanted) ** 2, where=(ours < cut) & (wanted >= cut))
    pulled = gram_error + (fallen - jax.lax.stop_gradient(fallen))
    return target.error_weight * error + target.gram_weight * pulled, (error, gram_error)


def differentiated(loss, form, **options):
    return jax.value_and_grad(lambda layer, target: loss(*layer, target, form, **options), has_aux=True)


def as_sweep(step):
    """Folds outside and runs inside, as in training: the runs of a fold share its batch."""
    return jax.vmap(jax.vmap(step, (0, Target(None, 0, 0, 0, None))))


def draw_sweep(case):
    folds = []
    for fold in range(2):
        layers, targets = zip(*(draw(case, 3 * fold + run) for run in range(3)), strict=True)
        layer, target = (jax.tree.map(lambda *a: np.stack(a), *parts) for parts in (layers, targets))
        thresholds = np.float32([-np.inf, target.threshold[1], 1e6])  # keep all, some and none
        folds.append((layer, target._replace(x=target.x[0], centre=target.centre[0], threshold=thresholds)))
    return jax.tree.map(lambda *a: np.stack(a), *folds)


def assert_close(got, want, tolerance):
    for ours, truth in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (ours.shape, ours.dtype) == (truth.shape, np.float32)
        assert np.linalg.norm(np.subtract(ours, truth)) <= tolerance * np.linalg.norm(truth)


@each_case
def test_values_and_gradients_in_bfloat16(case, implementation):
    arguments, form = draw(case), case.form()
    got = jax.jit(differentiated(last_layer_loss, form, implementation=implementation))(*arguments)
    assert_close(got, jax.jit(differentiated(definition, form))(*arguments), 3e-2)


@pytest.mark.parametrize("case", [CASES[0], CASES[4]], ids=["one tile", "three tiles"])
def test_under_two_vmaps(case, implementation):
    arguments, form = draw_sweep(case), case.form()
    got = jax.jit(as_sweep(differentiated(last_layer_loss, form, implementation=implementation)))(*arguments)
    want = jax.jit(as_sweep(differentiated(definition, form)))(*arguments)
    for run in np.ndindex(2, 3):
        assert_close(*jax.tree.map(lambda a, run=run: np.asarray(a)[run], (got, want)), 3e-2)


@pytest.mark.parametrize(
    "case",
    [
        Case(9, 4, 6),
        Case(9, 4, 6, revive=True),
        Case(9, 4, 6, loss="cross-entropy", relation="cosine"),
        Case(9, 4, 6, "linear", relation="centred"),
    ],
)
def test_the_plain_form_is_exact_in_float32(case):
    (layer, target), form = draw(case), case.form("float32")
    target = target._replace(threshold=target.threshold - 1e-4)  # the quantile is one of the similarities
    with jax.default_matmul_precision("highest"):
        got, want = (jax.jit(differentiated(f, form))(layer, target) for f in (last_layer_loss, definition))
    assert_close(got, want, 1e-5)


def lower(case, implementation, platform):
    step = as_sweep(differentiated(last_layer_loss, case.form(), implementation=implementation))
    return jax.jit(step).trace(*draw_sweep(case)).lower(lowering_platforms=(platform,)).as_text()


@each_case
def test_the_kernel_lowers_for_cuda(case):
    assert "mosaic_gpu" in lower(case, "fused", "cuda")


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_plain_form_lowers_with_16_bit_products(platform):
    products = [
        line for line in lower(CASES[0], "plain", platform).splitlines() if "stablehlo.dot_general" in line
    ]
    assert products and all(line.count("bf16>") == 2 and line.endswith("f32>") for line in products)


def test_what_the_kernel_serves():
    assert all(
        hopper.serves(n, m, gram) for n in range(64, 257) for m in (1, 64, 192, 256) for gram in (0, 1)
    )
    assert not any(hopper.serves(n, m, True) for n, m in [(63, 64), (257, 64), (128, 257)])
    with pytest.raises(InputError, match="batch 300"):
        lower(Case(300, 8, 8), "fused", "cuda")
    with pytest.raises(InputError, match="cross-entropy loss on a linear"):
        lower(Case(64, 8, 8, "linear", "cross-entropy"), "fused", "cuda")


@pytest.mark.skipif(HAS_HOPPER, reason="needs a machine without a Hopper GPU")
def test_asking_for_the_kernel_on_another_device_is_an_error():
    with pytest.raises(InputError, match="Hopper"):
        check_fused(Form(precision="bfloat16"), 128, 64)
