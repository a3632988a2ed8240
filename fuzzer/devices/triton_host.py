"""The public home of `emulate`, which exported Triton scripts import."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...oracles.eager import as_numpy, as_tensor
from .planned import follow_plan


def emulate(folder: Path, inputs: Sequence[Any]) -> list[Any]:
    """The results for these torch tensors, of the kernels that a script's `build` has left in the folder."""
    files = {path.name: path.read_bytes() for pattern in ("plan.json", "*.hsaco") for path in folder.glob(pattern)}
    if not any(name.endswith(".hsaco") for name in files):
        raise SystemExit("These kernels need an NVIDIA GPU, and torch finds none.")
    (outputs,) = follow_plan("emulator", files, [tuple(map(as_numpy, inputs))])
    return [as_tensor(array.copy()) for array in outputs]
