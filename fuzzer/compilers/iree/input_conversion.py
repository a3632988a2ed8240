"""IREE's input conversion, which turns a user's program into the dialects that the oracle reads."""

import re
from collections.abc import Sequence
from typing import Any

from ....corpus.cases.case import CannotRunError
from ....corpus.cases.outcomes import Outcome
from ....corpus.signatures.diagnostics import diagnose
from ....generators.configuration.configuration import Configuration
from ....generators.configuration.targets import TARGETS
from ....generators.importing.bindings import ir, passmanager
from ....generators.importing.functions import nested_in, parse
from ...processes.limits import ANY_ADDRESS_SPACE, Limits
from .compiler import IreeCompiler

_INPUT_DIALECTS = ("torch", "stablehlo", "chlo", "vhlo", "tosa", "tm_tensor")

_CONVERSION = Limits(3600, ANY_ADDRESS_SPACE)

# They change what the program is allowed to compute, in ways that no contract describes.
CHANGES_THE_MEANING = re.compile(
    r"--iree-(?!input-).*(demote|numeric-precision|fast-math|native-math"
    r"|break-dispatch|dispatch-repeat-count|substitute-executable-(source|object))"
)


def lowered(text: str, flags: Sequence[str]) -> tuple[Any, str, list[str]]:
    """The module, its text, and the dialects that the conversion has taken out."""
    try:
        module = parse(text)
    except ir.MLIRError:
        raise CannotRunError("the installed IREE, which reads programs for the oracle, cannot parse it") from None
    dialects = sorted({each.name.partition(".")[0] for each in nested_in(module.operation)} & {*_INPUT_DIALECTS})
    converting = tuple(each for each in flags if each.startswith(("--iree-input-", "--iree-torch-")))
    if not dialects and not any("mote" in each for each in converting):
        return _with_complex_parts(module, text, [])
    compiler = IreeCompiler.load()
    configuration = Configuration(TARGETS["x86-64"], version=compiler.version, flags=converting)
    stop = ("--compile-to=input", "--mlir-print-debuginfo", "--mlir-disable-threading")
    finished, written = compiler.invoke(text, configuration, _CONVERSION, *stop)
    if finished.status:
        cause = diagnose(Outcome.ERROR, finished.output).raw_message[:200] or finished.ending
        raise CannotRunError(f"the installed IREE's input conversion fails: {cause}")
    return _with_complex_parts(parse(text := written.decode()), text, dialects or ["input"])


def _with_complex_parts(module: Any, text: str, dialects: list[str]) -> tuple[Any, str, list[str]]:
    """Complex arithmetic becomes that of its parts, by the pass that IREE's code generation uses."""
    if not re.search(r"complex<", text):
        return module, text, dialects
    passmanager.PassManager.parse("builtin.module(convert-complex-to-standard)", module.context).run(module.operation)
    return module, text, [*dialects, "complex"]
