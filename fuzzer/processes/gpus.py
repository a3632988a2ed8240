"""This machine's GPUs, and which of them each job gets."""

import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def gpu_variables(job: int) -> dict[str, str]:
    """The environment in which a job's GPU is the only one. Jobs take turns among those that are like the first."""
    amd = dict(enumerate(amd_gpus()))
    if "ROCR_VISIBLE_DEVICES" in os.environ:
        # HIP numbers what this leaves.
        amd = {at: amd.get(_number(name)) for at, name in enumerate(_listed("ROCR_VISIBLE_DEVICES"))}
    kinds = {"HIP_VISIBLE_DEVICES": amd, "CUDA_VISIBLE_DEVICES": dict(enumerate(nvidia_gpus()))}
    chosen = {}
    for variable, own in kinds.items():
        # HIP obeys CUDA's variable too, unless its own is set.
        given = next((name for name in (variable, "CUDA_VISIBLE_DEVICES") if name in os.environ), None)
        names = _listed(given) if given else list(map(str, own))
        alike = [name for name in names if own.get(_number(name)) == own.get(_number(names[0]))]
        if own and len(alike) > 1:
            chosen[variable] = alike[job % len(alike)]
    # That is the order in which nvidia-smi lists them.
    return chosen | ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if chosen and "CUDA_VISIBLE_DEVICES" not in os.environ else {})


def amd_gpus() -> list[int]:
    """The `gfx_target_version` of each that this process may use, in the driver's order."""
    versions = []
    for node in sorted(KFD_NODES.glob("*/properties"), key=lambda path: int(path.parent.name)):
        with suppress(OSError):
            versions += map(int, re.findall(r"^gfx_target_version ([1-9]\d*)$", node.read_text(), re.M))
    return versions


@cache
def nvidia_gpus() -> list[int]:
    """The compute capability of each, such as 90."""
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
        return [int(each.replace(".", "")) for each in answer.split()]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


def _listed(variable: str) -> list[str]:
    return [name.strip() for name in os.environ[variable].split(",") if name.strip()]


def _number(name: str) -> int:
    """A GPU may be named by its UUID, which says nothing of its kind."""
    return int(name) if name.isdecimal() else -1
