"""What this machine has."""

import platform
from pathlib import Path

from ...generators.configuration.configuration import Configuration
from ...generators.configuration.targets import Family
from ..processes.gpus import amd_gpus, nvidia_gpus

# What /proc/cpuinfo must list for a chip or an LLVM feature.
_CPU_FLAGS = {
    "sapphirerapids": {"avx512_fp16", "avx512_bf16", "amx_tile"},
    "+fullfp16": {"fphp", "asimdhp"},
    "+fp16fml": {"asimdfhm"},
    "+bf16": {"bf16"},
    "+dotprod": {"asimddp"},
    "+i8mm": {"i8mm"},
    "+sve2": {"sve2"},
}


def lack_of_hardware(configuration: Configuration) -> str | None:
    """Why this machine cannot run the configuration's code itself, or None if it can."""
    target = configuration.target
    if target.family is Family.ROCM:
        return None if kfd_version(target.chip) in amd_gpus() else f"there is no {target.chip} GPU"
    if target.family is Family.CUDA:
        # Modules hold PTX, which the driver compiles for any later GPU.
        is_enough = next(iter(nvidia_gpus()), 0) >= int(target.chip.removeprefix("sm_"))
        return None if is_enough else f"there is no NVIDIA GPU of {target.chip} or later"
    if target.architecture not in (None, platform.machine()):
        return f"this is no {target.architecture} machine"
    needed = {flag for each in (target.chip, *configuration.features) for flag in _CPU_FLAGS.get(each, ())}
    missing = needed - set(_text(Path("/proc/cpuinfo")).split())
    return f"this CPU lacks {', '.join(sorted(missing))}" if missing else None


def cpu_name() -> str:
    lines = (each.partition(":") for each in _text(Path("/proc/cpuinfo")).splitlines())
    return next((name.strip() for key, _, name in lines if key.strip() == "model name"), platform.machine())


def kfd_version(chip: str) -> int:
    """How the kernel driver lists the chip. The last two characters of its name are hexadecimal digits."""
    return int(f"{int(chip[3:-2])}{int(chip[-2], 16):02}{int(chip[-1], 16):02}")


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
