"""PyTorch peers: an eager loop over one run, and `vmap` under `torch.compile`."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from workloads import BATCH, Workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # TF32, as JAX uses on a GPU


def loss(
    params: list[Tensor], weight: Tensor, x: Tensor, noise: Tensor, threshold: float, model: str
) -> Tensor:
    """As `peer_jax.loss`, in the type of `x`. `params` holds w, b and c of each layer, then a VAE's head."""
    params, h = [param.to(x.dtype) for param in params], x
    layers = [params[i : i + 3] for i in range(0, len(params) - 2, 3)]
    for w, b, _ in layers[:-1]:
        h = torch.sigmoid(h @ w + b)
    code, penalty = h @ layers[-1][0] + layers[-1][1], 0.0
    if model == "rvae":
        log_variance = h @ params[-2] + params[-1]
        penalty = 1e-3 * (code**2 + log_variance.exp() - log_variance - 1).mean()
        y = code + (log_variance / 2).exp() * noise
    else:
        y = torch.sigmoid(code)
    for w, _, c in reversed(layers):
        y = torch.sigmoid(y @ w.T + c)
    variance = ((x - x.mean(0)) ** 2).mean()
    error = ((y - x) ** 2).mean() / variance
    if model == "ae-wd":
        a, b = ((rows - rows.mean(0)).float() / (len(x) - 1) ** 0.5 for rows in (x, y))
        cross = a @ b.T
        nuclear = torch.linalg.eigvalsh(cross.T @ cross).clamp(min=1e-10).sqrt().sum()
        distance = ((x.mean(0) - y.mean(0)) ** 2).sum() + (a * a).sum() + (b * b).sum() - 2 * nuclear
        return error + weight * distance / (variance * x.shape[1])
    ours, wanted = (torch.where(gram >= threshold, gram, 0) for gram in (y @ y.T, x @ x.T))
    return (1 - weight) * error + weight * ((ours - wanted) ** 2).mean() / threshold**2 + penalty


def _start(workload: Workload, x: np.ndarray) -> tuple[Tensor, float, list[Tensor]]:
    data = torch.as_tensor(x.reshape(len(x), -1), device=DEVICE)
    params = []
    for shape in workload.layers:
        params += [0.03 * torch.randn(shape), torch.zeros(shape[1]), torch.full(shape[:1], -1.8)]
    params += params[-3:-1] if workload.model == "rvae" else []
    threshold = (data[:BATCH] @ data[BATCH : 2 * BATCH].T).median().item()
    return data, threshold, [param.to(DEVICE, copy=True) for param in params]


def _optimizer(workload: Workload, params: list[Tensor]) -> torch.optim.Optimizer:
    return (torch.optim.SGD if workload.optimizer == "sgd" else torch.optim.Adam)(
        params, workload.rate, fused=True
    )


def make_eager(workload: Workload, x: np.ndarray, steps: int) -> Callable[[], object]:
    """A function that trains ONE run for `steps` steps."""
    data, threshold, params = _start(workload, x)
    optimizer = _optimizer(workload, [param.requires_grad_() for param in params])
    weight, batches = torch.tensor(0.3, device=DEVICE), torch.randint(len(x), (steps, BATCH), device=DEVICE)
    noise = torch.empty(BATCH, workload.widths[-1], device=DEVICE)

    def train() -> float:
        for rows in batches:
            optimizer.zero_grad()
            drawn = noise.normal_() if workload.model == "rvae" else noise
            value = loss(params, weight, data[rows], drawn, threshold, workload.model)
            value.backward()
            optimizer.step()
        return value.item()

    return train


def make_compiled(
    workload: Workload, x: np.ndarray, folds: int, steps: int, dtype: str
) -> Callable[[], object]:
    """A function that trains every run for `steps` steps. Folds are outside; the batch is unmapped inside."""
    torch.compiler.reset()
    data, threshold, params = _start(workload, x)
    data = data.to(getattr(torch, dtype))
    params = [param.expand(folds, workload.runs, *param.shape).contiguous() for param in params]
    optimizer, weights = _optimizer(workload, params), torch.linspace(0.1, 0.9, workload.runs, device=DEVICE)
    batches = torch.randint(len(x), (steps, folds, BATCH), device=DEVICE)
    gradient = torch.func.grad(lambda *inputs: loss(*inputs, threshold, workload.model))
    gradients = torch.vmap(torch.vmap(gradient, (0, 0, None, None)), (0, None, 0, None))

    @torch.compile(dynamic=False)
    def step(rows: Tensor) -> list[Tensor]:
        noise = torch.randn(BATCH, workload.widths[-1], device=DEVICE, dtype=data.dtype)
        return [part.contiguous() for part in gradients(params, weights, data[rows], noise)]

    def train() -> float:
        for rows in batches:
            for param, part in zip(params, step(rows), strict=True):
                param.grad = part
            optimizer.step()
        return params[1].sum().item()

    return train
