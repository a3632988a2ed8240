"""Makes sense of the flags after `--`, which may be a whole command line from a bug report."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....generators.configuration.targets import TARGETS, Target
from ....generators.errors import UserError

_AMD_CHIP = ("--iree-rocm-target", "--iree-hip-target", "--iree-rocm-target-chip")
_NVIDIA_CHIP = ("--iree-cuda-target", "--iree-hal-cuda-llvm-target-arch")
_BACKEND = ("--iree-hal-target-backends", "--iree-hal-target-device", "--iree-hal-local-target-device-backends")
_CPU, _TRIPLE, _FEATURES = (f"--iree-llvmcpu-target-{each}" for each in ("cpu", "triple", "cpu-features"))
# lpfuzz sets these itself, and a second one would be an error or hide the log.
_OWN = ("-o", "--mlir-disable-threading", "--mlir-print-ir-after-failure", "--mlir-print-ir-after-all")
_IMPORT = "--iree-parameter-import"
# A report often has the command of `iree-run-module` too. Some of its flags say how to call the program.
_CALLING = ("--parameters", "--input", "--function")
_RUNNING = (*_CALLING, "--module", "--device", "--output", "--expected_output", "--parameter_mode")
_TOOLS = ("iree-compile", "iree-run-module", "iree-benchmark-module")
_FILES = (".mlir", ".mlirbc", ".pt2")
_RUNS_ANYWHERE = ("host", "generic", "x86-64")
_ON, _OFF = ("", "true", "1"), ("false", "0")
# With any other value, the output is not a module that lpfuzz can load and call, and the attempt would look like a bug.
_VALUES_THAT_RUN = {
    "--compile-to": ("end",),
    "--compile-mode": ("std",),
    "--output-format": ("vm-bytecode",),
    "--split-input-file": _OFF,
    "--iree-vm-bytecode-module-output-format": ("flatbuffer-binary",),
    "--iree-execution-model": ("async-internal",),
    "--iree-native-bindings-support": _ON,
    "--iree-flow-export-benchmark-funcs": _OFF,
    "--iree-torch-externalize-transients": _OFF,
    "--iree-llvmcpu-link-static": _OFF,
    "--iree-llvmcpu-sanitize": (),
    "--iree-rocm-use-spirv": _OFF,
}


@dataclass(frozen=True)
class PastedFlags:
    flags: tuple[str, ...] = ()
    target: Target | None = None
    """The one that they select. Its flags are taken out."""
    cannot_run: str = ""
    """Why what they compile must not be run."""
    parameters: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    function: str | None = None


def read_flags(words: Sequence[str]) -> PastedFlags:
    pairs = _pairs(_split(words))
    given = {name: value or "" for name, value in pairs}
    target, selecting, cannot_run = _target_of(given)
    flags = [name if value is None else f"{name}={_anchored(value)}" for name, value in pairs]
    kept = (
        flag
        for flag, (name, _) in zip(flags, pairs, strict=True)
        if name not in (*_OWN, *_RUNNING, *_BACKEND, *_AMD_CHIP, *_NVIDIA_CHIP, *selecting)
    )
    unusual = (name for name, values in _VALUES_THAT_RUN.items() if name in given and given[name] not in values)
    stops = next((f"lpfuzz cannot run what {name} gives" for name in unusual), "")
    chip = next((given[each] for each in (*_AMD_CHIP, *_NVIDIA_CHIP) if each in given), "")
    other_chip = []
    if target and chip and chip != target.chip:
        other_chip = [f"{(_NVIDIA_CHIP if target.name.startswith('sm') else _AMD_CHIP)[0]}={chip}"]
        cannot_run = f"lpfuzz does not know {chip}, and files its findings under {target.name}"

    def values_of(*names: str) -> tuple[str, ...]:
        return tuple(value for name, value in pairs if name in names and value)

    calling = values_of("--parameters", _IMPORT), values_of("--input"), given.get("--function")
    return PastedFlags(tuple(dict.fromkeys([*other_chip, *kept])), target, cannot_run or stops, *calling)


def _split(words: Sequence[str]) -> list[str]:
    split: list[str] = []
    for word in words:
        is_line = " -" in word.replace("\n", " ").replace("\t", " ") or "\\\n" in word
        try:
            split += shlex.split(word.replace("\r\n", "\n").replace("\\\n", " ")) if is_line else [word.strip()]
        except ValueError as error:
            raise UserError(f"Cannot split the flags {word!r}: {error}.") from None
    return [each for each in split if each not in ("", "\\", "$", "%s", "-", "&&", ";")]


def _pairs(words: list[str]) -> list[tuple[str, str | None]]:
    pairs: list[tuple[str, str | None]] = []
    for word in words:
        follows_a_flag = bool(pairs) and pairs[-1][1] is None and Path(word).stem not in _TOOLS
        if word.startswith("-"):
            name, equals, value = word.partition("=")
            pairs.append((name if name == "-o" else f"--{name.lstrip('-')}", value if equals else None))
        elif follows_a_flag and (pairs[-1][0] == "-o" or not word.endswith(_FILES)):
            pairs[-1] = pairs[-1][0], word
        elif not word.endswith(_FILES) and Path(word).stem not in _TOOLS:
            raise UserError(f"{word!r} among the flags is neither a flag, nor a flag's value, nor an MLIR file.")
    return pairs


def _anchored(value: str) -> str:
    """The compiler runs in another folder. A file of weights may follow its scope."""
    scope, equals, path = value.partition("=")
    for before, name in (("", value), (scope + equals, path)):
        if os.path.isfile(name := os.path.expanduser(name)):
            return before + os.path.abspath(name)
    return value


def _target_of(given: dict[str, str]) -> tuple[Target | None, tuple[str, ...], str]:
    """Also the CPU flags that it stands for, and why it cannot be run."""
    backends = {each for name in _BACKEND for each in given.get(name, "").split(",")} - {"", "local"}
    if strange := backends - {"llvm-cpu", "rocm", "hip", "amdgpu", "cuda"}:
        raise UserError(f"lpfuzz has no target for {', '.join(sorted(strange))}. It has {', '.join(TARGETS)}.")
    if chip := next((given[each] for each in _AMD_CHIP if each in given), None):
        return TARGETS.get(chip, TARGETS["gfx1100" if chip.startswith("gfx1") else "gfx942"]), (), ""
    if backends & {"rocm", "hip", "amdgpu"}:
        raise UserError("The flags ask for an AMD GPU, but name none. Add one, such as --iree-rocm-target=gfx942.")
    if "cuda" in backends or not given.keys().isdisjoint(_NVIDIA_CHIP):
        return TARGETS.get(next((given[each] for each in _NVIDIA_CHIP if each in given), ""), TARGETS["sm_80"]), (), ""
    cpu, triple = given.get(_CPU, "generic"), given.get(_TRIPLE, "x86_64")
    if not backends and given.keys().isdisjoint((_CPU, _TRIPLE)):
        return None, (), ""
    is_arm = triple.startswith(("aarch64", "arm64"))
    name = "aarch64" if is_arm else {"host": "llvm-cpu", "sapphirerapids": cpu}.get(cpu, "x86-64")
    is_plain_cpu = cpu in (*_RUNS_ANYWHERE, name)
    is_plain_triple = is_arm or triple.startswith("x86_64")
    selecting = (_CPU,) * is_plain_cpu + (_TRIPLE,) * is_plain_triple
    # Another CPU's instructions would crash here, and look like a bug.
    is_safe = is_plain_triple and (is_plain_cpu and given.get(_FEATURES, "host") == "host")
    return TARGETS[name], selecting, "" if is_safe else "the flags name a CPU that this one may not be"
