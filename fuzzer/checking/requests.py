"""From a command line to the sample and the harnesses that `check` and `reduce` work on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from ...corpus.cases.case import CannotRunError
from ...corpus.cases.checked import Note
from ...generators.configuration.configuration import Configuration
from ...generators.configuration.targets import TARGETS, Target, targets_named
from ...generators.errors import UserError
from ...generators.graph.program import InputSet
from ...generators.importing.adapters import Crossing, adapted
from ...generators.importing.bindings import ir
from ...generators.importing.functions import SeveralEntriesError, entry_named, parse
from ...generators.importing.values import UndefinedBehaviourError
from ...generators.printers.source import ENTRY_POINT
from ...reports.logs import excerpt
from ..compilers.compiler import InvalidSourceError
from ..compilers.iree.compiler import IreeCompiler
from ..compilers.iree.flags import CHEAP_FLAGS, CHEAP_LINALG_FLAGS, VARIANT_FLAGS, VARIATIONS
from ..compilers.iree.pasted_flags import read_flags
from ..compilers.iree.tuning.spec import only_configures
from ..devices.device import NoDevice
from ..execution.canary import require_working
from ..execution.harness import Harness, harness_for
from ..execution.source_case import SourceCase
from ..execution.user_source import Sample, fits
from ..execution.verdict import Verdict
from ..execution.weights import weights_for, weights_holding
from ..processes.limits import ANY_ADDRESS_SPACE, Limits
from .arguments import CheckArguments
from .dumps import DumpedKernel, dumps_of, kernels_for, target_of
from .files import ELIDED_FLOAT, UserFile, read_program
from .input_spellings import declared_types, given_inputs, read_input
from .snapshots import LATE_STAGE

# A model may take long to compile without anything being wrong.
_SECONDS_PER_LINE = 0.5
_LEAST_SECONDS = 60
# The emulator's run of a vocabulary's matmul takes longest.
_KERNEL_SECONDS = 180
_SHOWN_COLUMNS = 200
_ERROR = re.compile(r'(?:repro\.mlir|"-"):(\d+):(\d+): (?:error: )?(.*)')


@dataclass(frozen=True, eq=False)
class Request:
    file: UserFile
    sample: Sample
    harnesses: Sequence[Harness]
    notes: Sequence[Sequence[Note]]
    """For each harness."""
    kernel_limits: Limits
    """For one dispatch."""
    unadapted: Sample | None = None
    """If the sample has an adapter."""
    kernels: Sequence[Sequence[DumpedKernel]] = ()
    """Of a dump, for each harness. The sample is the first."""


def prepare(given: CheckArguments) -> Request:
    named, file, compiler = targets_named(given.target), read_program(given.file), IreeCompiler.load(given.iree)
    pasted, dumps = read_flags(given.flags), dumps_of(file)
    if pasted.target and named and list(named) != [pasted.target]:
        asked = " and ".join(each.name for each in named)
        raise UserError(f"--target says {asked}, and the flags after `--` say {pasted.target.name}. Leave one out.")
    if file.parts and not dumps:
        raise UserError(f"The folder {file.name} holds no dump of an executable. Name one program in it.")
    given = replace(
        given,
        parameters=(*given.parameters, *pasted.parameters),
        inputs=given.inputs or pasted.inputs,
        function=given.function or pasted.function,
    )
    if unknown := compiler.unknown_flags(pasted.flags) if pasted.flags else ():
        raise UserError(f"IREE {compiler.version} has no flag {', '.join(sorted(unknown))}.")
    own = file.case.configuration if file.case else Configuration(TARGETS["llvm-cpu"])
    targets = named or [pasted.target or (target_of(dumps[0][1]) if dumps else None) or own.target]
    compiler.check_request(targets, given.device)
    flags = tuple(dict.fromkeys((*_vetted(own, targets, pasted.flags), *pasted.flags)))
    sample, unadapted = (None, None) if dumps else _samples_of(file, given, flags, compiler)

    seconds = given.timeout or (file.case.recipe.cpu_seconds if file.case else None)
    memory = given.memory << 30 if given.memory else file.case.recipe.memory_bytes if file.case else ANY_ADDRESS_SPACE
    limits = Limits(seconds or _LEAST_SECONDS + _SECONDS_PER_LINE * file.text.count("\n"), memory)
    kernel_limits = Limits(seconds or _KERNEL_SECONDS, memory)
    harnesses, notes, kernels = [], [], []
    for target in targets:
        features = own.features if target is own.target else ()
        strict = given.strict or own.strict
        configuration = Configuration(target, compiler.name, compiler.version, own.frontend, features, (), strict)
        configuration = replace(configuration, tuning=own.tuning if target is own.target else None)
        device = NoDevice(pasted.cannot_run) if pasted.cannot_run else compiler.device(configuration, given.device)
        threaded = replace(compiler, uses_threads=memory == ANY_ADDRESS_SPACE)
        harnesses.append(harness_for(threaded, configuration, device, kernel_limits if dumps else limits))
        require_working(
            replace(
                harnesses[-1], configuration=Configuration(target, compiler.name, compiler.version), limits=Limits()
            )
        )
        texts = [f"It is only compiled: {device.reason}."] if isinstance(device, NoDevice) else []
        if dumps:
            dumped, note = kernels_for(dumps, compiler, replace(configuration, flags=flags), given.seed)
            kernels.append(_kernels_asked_for(dumped, given))
            texts += filter(None, [note])
        notes.append([*(Note(None, text) for text in texts), *_notes_on(file, sample)])
    return Request(file, sample or kernels[0][0].sample, harnesses, notes, kernel_limits, unadapted, kernels)


def _notes_on(file: UserFile, sample: Sample | None) -> Iterator[Note]:
    if file.has_elided_weights:
        yield Note(None, f"Its elided weights are taken as {ELIDED_FLOAT}, or 1.")
    if sample and sample.weights.are_generated:
        yield Note(None, f"Its weights were generated, with --seed {sample.seed}. --parameters gives the real ones.")
    if snapshot := file.snapshot:
        yield Note(snapshot.line, f"Of the {snapshot.count:,} IR dumps in the file, this one was checked.")


def _kernels_asked_for(kernels: list[DumpedKernel], given: CheckArguments) -> list[DumpedKernel]:
    if given.function and not (kernels := [each for each in kernels if each.name == given.function.removeprefix("@")]):
        raise UserError(f"{given.file} holds no kernel {given.function}.")
    if given.inputs and len(kernels) > 1:
        raise UserError(
            f"--input is for one kernel, and {given.file} holds {len(kernels)}. Choose one with --function."
        )
    return [
        replace(each, sample=_with_inputs(each.sample, each.name, each.crossings, given.inputs)) for each in kernels
    ]


def _samples_of(
    file: UserFile, given: CheckArguments, flags: tuple[str, ...], compiler: IreeCompiler
) -> tuple[Sample, Sample | None]:
    """With an adapter if it needs one, and then also without."""
    function = _entry_of(file, given.function, compiler)
    if file.model and file.model.weights:
        weights = weights_holding(file.text, file.model.weights)
    else:
        weights = weights_for(file.text, given.parameters, given.seed)
    own = Sample(
        file.text, function, flags, None, given.seed, file.case.program if file.case else None, weights=weights
    )
    sample, crossings = own, ()
    with suppress(ir.MLIRError):
        if function and not file.case:
            adapter = adapted(file.text, function, takes_state=not given.inputs and file.inputs is None)
            sample, crossings = replace(own, text=adapter.text, function=adapter.function), adapter.arguments
    is_adapted = sample.function != own.function
    return _with_inputs(sample, function or "", crossings, given.inputs, file.inputs), own if is_adapted else None


def _vetted(own: Configuration, targets: Sequence[Target], repeated: Sequence[str]) -> tuple[str, ...]:
    """A flag can make the compiler write files or load code, so a file may only bring those that lpfuzz itself uses."""
    variants = (flag for flags in VARIANT_FLAGS.values() for flag in flags)
    harmless = {
        *(flag for each in VARIATIONS for flag in (*each.needs, *each.flags)),
        *variants,
        *CHEAP_FLAGS,
        *CHEAP_LINALG_FLAGS,
    }
    if strange := [each for each in own.flags if each not in (*harmless, *repeated)]:
        raise UserError(f"The case has the flags {' '.join(strange)}. If you trust them, repeat them after `--`.")
    if not all(re.fullmatch(r"[+-][\w.-]+", each) for each in own.features):
        raise UserError("The case has CPU features that are not of the form +name.")
    if own.tuning and not only_configures(own.tuning.text):
        raise UserError("The case's tuning spec does more than configure a kernel.")
    unsuited = {flag for each in VARIATIONS if not all(map(each.suits, targets)) for flag in each.flags}
    return tuple(each for each in own.flags if each not in unsuited)


def _entry_of(file: UserFile, wanted: str | None, compiler: IreeCompiler) -> str | None:
    try:
        return entry_named(parse(file.text), wanted or (file.case.function if file.case else None))
    except SeveralEntriesError:
        return None
    except ir.MLIRError as error:
        if compiler == IreeCompiler.load():
            raise syntax_error(file, str(error)) from None
        # Another release may have another syntax. It has the last word.
        return wanted or ENTRY_POINT


def _with_inputs(
    sample: Sample, name: str, crossings: Sequence[Crossing], spellings: Sequence[str], held: InputSet | None = None
) -> Sample:
    """`held` are those of the file."""
    if not spellings and held is None:
        return sample
    try:
        wanted = declared_types(sample, crossings)
    except CannotRunError:
        # The part of it that compiles may still take them.
        with suppress(UserError):
            return sample.with_inputs(tuple(map(read_input, spellings)) if spellings else held or ())
        return sample
    inputs = given_inputs(name, wanted, spellings) if spellings else held or ()
    if len(inputs) != len(wanted) or not all(map(fits, inputs, wanted)):
        return sample
    packed = {at: crossing.packed(inputs[at]) for at, crossing in enumerate(crossings) if crossing.declared}
    return sample.with_inputs(tuple(packed.get(at, array) for at, array in enumerate(inputs)))


def require_own_fault(request: Request, whole: Verdict[SourceCase]) -> None:
    """IR from the middle of a compile need not be valid input, so its failure says nothing of the compiler."""
    file, failure = request.file, whole.attempt.failure
    if whole.attempt.compiled or not failure or request.kernels:
        return
    if any(flag.startswith("--compile-from") for flag in request.sample.flags):
        return
    if file.snapshot or LATE_STAGE.search(file.text):
        subject = f"The dump at line {file.snapshot.line} of {file.name}" if file.snapshot else file.name
        raise UserError(
            f"{subject} is IR from the middle of a compile, and does not compile from the start. That need be no bug."
            f" Give the source, or name the stage after `--`, as in --compile-from=stream.\n{excerpt(failure.log)}"
        )


def syntax_error(file: UserFile, log: str) -> UserError:
    if (match := _ERROR.search(log)) is None:
        return UserError(f"The compiler does not take {file.name}:\n{log.strip()[:2000]}")
    number, column = int(match[1]), int(match[2])
    line = [*file.text.split("\n", number), ""][number - 1]
    start = max(0, column - _SHOWN_COLUMNS // 2)
    caret = re.sub(r"[^\t]", " ", line[start : column - 1]) + "^"
    shown = f"\n  {line[start : start + _SHOWN_COLUMNS]}\n  {caret}"
    hint = "\nThe file holds several modules. Keep one." * ("// -----" in file.text and "redefinition" in match[3])
    return UserError(f"{file.name}:{number}:{column}: {match[3][:500]}{shown}{hint}")


@contextmanager
def explained(request: Request) -> Iterator[None]:
    """Turns what is wrong with the user's program or inputs into errors that say where."""
    try:
        yield
    except InvalidSourceError as error:
        raise syntax_error(request.file, str(error)) from None
    except UndefinedBehaviourError as error:
        cause, line = (*error.args, None)[:2]
        where = f"{request.file.name}:{line}" if line else request.file.name
        if request.sample.inputs is not None:
            raise UserError(f"{where}: the program is undefined for these inputs: {cause}.") from None
        raise UserError(
            f"{where}: generated inputs do not suit the program: {cause}. Give some with --input."
        ) from None
