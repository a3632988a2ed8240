"""The kernels in IREE's dumps of executables, as samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...generators.configuration.configuration import Configuration
from ...generators.configuration.targets import Family, Target
from ...generators.errors import UserError
from ...generators.importing.adapters import Crossing, adapted
from ...generators.importing.bindings import ir
from ...generators.importing.functions import parse
from ...generators.importing.kernels.dumped import Dump, dumps_in, launch_of
from ...generators.importing.values import NotImportableError
from ...generators.printers.source import ENTRY_POINT
from ..compilers.iree.compiler import IreeCompiler
from ..compilers.iree.pasted_flags import read_flags
from ..execution.source_inputs import DYNAMIC_SIZE
from ..execution.user_source import Sample
from .files import UserFile


@dataclass(frozen=True, eq=False)
class DumpedKernel:
    name: str
    line: int | None
    file: str
    sample: Sample
    crossings: Sequence[Crossing]


def dumps_of(file: UserFile) -> list[tuple[str, Dump]]:
    """Each after the name of its file. A folder has up to three dumps of a kernel, and the earliest is taken."""
    found = []
    for part in file.parts or [file]:
        try:
            found += ((part.name, dump) for dump in dumps_in(parse(part.text))) if "hal.interface." in part.text else ()
        except ir.MLIRError as error:
            if file.parts:
                raise UserError(f"The installed IREE cannot read {part.name}: {str(error)[:500]}") from None
    earliest = {dump.name: (name, dump) for name, dump in sorted(found, key=lambda pair: not pair[1].is_configured)}
    return sorted(
        earliest.values(), key=lambda pair: [int(e) if e.isdigit() else e for e in re.split(r"(\d+)", pair[1].name)]
    )


def target_of(dump: Dump) -> Target | None:
    """The nearest that lpfuzz has."""
    if chip := re.search(r'arch = "(gfx\w+|sm_\d+)"', dump.target):
        return read_flags([f"--iree-{'rocm' if chip[1].startswith('gfx') else 'cuda'}-target={chip[1]}"]).target
    return read_flags(["--iree-llvmcpu-target-triple=aarch64"]).target if "arm_64" in dump.target else None


def _runs_on(own: str, cpu: str) -> bool:
    """Whether a CPU has the format and every feature of a dump's target."""
    needed, offered = (set(re.findall(r'(?<=[",])\+[\w.-]+|"embedded-elf-\w+"', text)) for text in (own, cpu))
    return "embedded-elf" in own and needed <= offered


def kernels_for(
    dumps: Sequence[tuple[str, Dump]], compiler: IreeCompiler, configuration: Configuration, seed: int
) -> tuple[list[DumpedKernel], str]:
    """Also a note, if they are compiled for another chip than they were dumped for."""
    target, kernels, note = compiler.executable_target(configuration), [], ""
    for name, dump in dumps:
        own, wanted = (re.findall(r'\b(?:arch|cpu) = "([^"]+)"', text)[:1] for text in (dump.target, target))
        is_cpu = configuration.target.family is Family.CPU
        is_kept = _runs_on(dump.target, target) if is_cpu else own == wanted
        if own and not is_kept:
            if dump.is_configured and not (is_cpu and "llvm-cpu" in dump.target):
                raise UserError(f"{name} is configured for {own[0]}. For another target, give its dump from `sources`.")
            note = f"The dump is for {own[0]}, and was compiled for {next(iter(wanted), configuration.target.name)}."
        try:
            launch = launch_of(dump if is_kept else dump.for_target(target), DYNAMIC_SIZE)
            text, plain = adapted(launch.text, ENTRY_POINT), adapted(launch.plain, ENTRY_POINT)
        except (NotImportableError, ir.MLIRError) as error:
            what = error if isinstance(error, NotImportableError) else f"a kernel of this form ({str(error)[:300]})"
            advice = "Give its dump from --iree-hal-dump-executable-sources-to, or the program."
            raise UserError(f"{name}: lpfuzz cannot run {what}. {advice}") from None
        sample = replace(Sample(text.text, text.function, configuration.flags, seed=seed), plain=plain.text)
        kernels.append(DumpedKernel(dump.name, dump.line, name, sample, text.arguments))
    return kernels, note
