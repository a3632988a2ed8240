"""Chooses the device that runs a target's code on this machine."""

import platform
from dataclasses import dataclass
from pathlib import Path

from ...generators.targets import Family, Target
from .device import Device
from .native import NativeDevice

# What a CPU needs for a chip's code beyond its architecture, as /proc/cpuinfo names it.
_NEEDED_CPU_FLAGS = {"sapphirerapids": {"avx512_fp16", "avx512_bf16", "amx_tile"}}


@dataclass(frozen=True)
class NoDevice:
    reason: str


def device_for(target: Target, wanted: str = "auto") -> Device | NoDevice:
    if wanted == "none":
        return NoDevice("--device none was given")
    if target.family is not Family.CPU:
        return NoDevice("lpfuzz cannot run GPU code")
    if target.architecture not in (None, host_architecture()):
        return NoDevice(f"this is no {target.architecture} machine")
    if missing := _NEEDED_CPU_FLAGS.get(target.chip, set()) - _cpu_flags():
        return NoDevice(f"this CPU lacks {', '.join(sorted(missing))}")
    return NativeDevice()


def host_architecture() -> str:
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(platform.machine().lower(), platform.machine())


def _cpu_flags() -> set[str]:
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
