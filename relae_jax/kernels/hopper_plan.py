"""How the fused kernel lays a layer out on a Hopper GPU, within its shared memory and registers."""

import math
from dataclasses import dataclass, replace

CHUNK = 64  # features at a time; also the unit to which rows and widths are padded
MAX_BATCH = MAX_WIDTH = 256
SHARED_BYTES = 226 * 1024  # of 227 KiB; the rest is for barriers and Mosaic's own scratch


@dataclass(frozen=True)
class Plan:
    """One thread block, of one warpgroup, works on one tile of one run's rows."""

    batch: int
    """Rows before padding."""
    tile: int
    """Rows in a tile."""
    width: int
    """The last hidden width, padded."""
    gram: bool
    sigmoid: bool
    cross_entropy: bool
    stages: int = 2
    """Chunks of the weights that shared memory holds at once."""

    @property
    def tiles(self) -> int:
        return math.ceil(self.batch / self.tile)

    @property
    def tiles_seen(self) -> int:
        """The tiles that one block reconstructs: its own, and for the Gram term all the others."""
        return self.tiles if self.gram else 1

    @property
    def finishes_gradients(self) -> bool:
        """Whether dh fits in registers. If not, the kernel writes dz, and XLA multiplies it by h and w."""
        return self.tiles == 1 and self.width == CHUNK

    @property
    def silent_logit(self) -> float:
        """The pre-activation whose output is exactly 0, which keeps padding out of both errors."""
        return -1e4 if self.sigmoid else 0.0

    @property
    def buffers(self) -> dict[str, tuple[tuple[int, ...], int]]:
        """The shape, and the bytes an entry, of each buffer in shared memory."""
        buffers: dict[str, tuple[tuple[int, ...], int]] = {
            "h": ((self.tiles_seen, self.tile, self.width), 2),
            "w": ((self.stages, self.width, CHUNK), 2),
            "x": ((CHUNK, self.tile), 2 if self.sigmoid else 4),  # 16 bits would blur unscaled data
            "own": ((CHUNK, self.tile), 2),
        }
        if self.gram:
            buffers |= {f"pull{tile}": ((self.tile, self.tile), 2) for tile in range(self.tiles)}
        if self.tiles_seen > 1:
            buffers["other"] = (CHUNK, self.tile), 2
        if self.finishes_gradients:
            buffers["dw"] = (self.width, CHUNK), 2
        return buffers

    @property
    def shared_bytes(self) -> int:
        return sum(math.prod(shape) * size for shape, size in self.buffers.values())


def make_plan(batch: int, width: int, *, gram: bool, sigmoid: bool, cross_entropy: bool) -> Plan:
    """The widest tiles, and the most stages, that fit."""
    # A block's strip of the Gram matrix, batch × tile, gets half of the 128 threads' 255 registers.
    wide = CHUNK < batch <= 128 or (batch > 192 and not gram)
    plan = Plan(batch, 128 if wide else CHUNK, width + -width % CHUNK, gram, sigmoid, cross_entropy)
    return plan if plan.shared_bytes <= SHARED_BYTES else replace(plan, stages=1)
