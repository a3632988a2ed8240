"""The title of a finding, as a maintainer would write it."""

import re
import textwrap

from ...generators.formats import FloatFormat
from ...generators.graph.nodes import Node, Spelling
from ...generators.graph.ops import BROADCAST, CONSTANT, FOR, WHILE, Form
from ...generators.graph.program import Program
from ...oracles.freedoms import freedom_named
from ...oracles.symptoms import ErrorClass, ValueClass
from ..cases.outcomes import Outcome
from ..cases.reproducer import Reproducer
from .diagnostics import symptom_of
from .signature import Signature
from .symptom import Symptom

WHAT_HAPPENS = {
    Outcome.CRASH: "crashes the compiler",
    Outcome.RUNTIME: "fails at run time",
    Outcome.TIMEOUT: "takes too long to compile",
    Outcome.MEMORY: "takes too much memory to compile",
    Outcome.ERROR: "fails to compile",
    Outcome.UNSUPPORTED: "is not supported",
}

_OPS_IN_TITLE = 3

_MESSAGE_IN_TITLE = 100

_DETAILS = re.compile(
    r"( that was explicitly marked|: +(%\S+ = )?\"\w+\.| for backend #|, see attribute).*|0x[0-9a-f]+: "
    r"|( # D:\d| 0x[0-9a-f]{6,}\b(?!:)).*"
)

_ERRORS = {
    ErrorClass.NAN_LOST: "gives a number in place of NaN",
    ErrorClass.NAN_MADE: "gives NaN in place of a number",
    ErrorClass.SIGN: "gives the wrong sign",
    ErrorClass.ZEROED: "gives zero",
    ErrorClass.ONE_ULP: "is one ulp off",
    ErrorClass.INACCURATE: "exceeds its error budget",
    ErrorClass.GROSS: "gives a wrong value",
}

_VALUES = {
    ValueClass.NAN: " for a NaN operand",
    ValueClass.INFINITY: " for an infinite operand",
    ValueClass.OVERFLOW: " when the result is not finite",
    ValueClass.SUBNORMAL_EDGE: " when the result is the smallest normal value",
    ValueClass.SUBNORMAL: " for subnormal values",
    ValueClass.ZERO: " when the result is zero",
    ValueClass.TIE: " at a tie",
}


def title_of(case: Reproducer, signature: Signature, is_reduced: bool) -> str:
    """Without its compiler's tag."""
    if signature.freedom:
        return freedom_named(signature.freedom).description
    subject = _subject(case) if is_reduced else "a program"
    if pipeline := case.configuration.tuned_pipeline:
        subject += f", tuned for {pipeline},"
    if case.failure:
        detail = _detail(symptom_of(case.failure))
        return f"{subject} {WHAT_HAPPENS[case.outcome]}" + (f": {detail}" if detail else "")
    if case.compared_with:
        return f"{subject} gives very different results than on {case.compared_with} (no oracle backs this)"
    error = _ERRORS[ErrorClass(signature.error or ErrorClass.GROSS)]
    if case.program and not is_reduced:
        return f"a program's {signature.types} result {error}"
    return f"{subject} {error}{_VALUES.get(ValueClass(signature.values or ValueClass.ORDINARY), '')}"


def _subject(case: Reproducer) -> str:
    if case.program:
        return describe_ops(case.program)
    names = list(dict.fromkeys(case.ops))
    more = f" and {len(names) - _OPS_IN_TITLE} more" if len(names) > _OPS_IN_TITLE else ""
    return ", ".join(names[:_OPS_IN_TITLE]) + more or "a program"


def _detail(symptom: Symptom) -> str:
    """The message as the log has it, without the IR and the addresses that follow."""
    if symptom.frames:
        return f"in {symptom.frames[0]}"
    is_wrapped = "'torch.operator'" in symptom.raw_message
    message = symptom.message if is_wrapped else _DETAILS.sub("", symptom.raw_message)
    return textwrap.shorten(message, _MESSAGE_IN_TITLE, placeholder=" ...").rstrip(":")


def describe_ops(program: Program) -> str:
    """Such as `truncf from f32 to fp8, then fp8 addf`."""
    nodes = [node for node in program.all_nodes if node.op is not CONSTANT]
    weights = [node for node in program.nodes if node.attributes.cycle]
    given = "".join(f" of a {'resource' if e.spelling is Spelling.GENERIC else 'dense'} constant" for e in weights[:1])
    if len(nodes) <= _OPS_IN_TITLE:
        return ", then ".join(map(_describe, nodes)) + given
    # The ops that are not elementwise say most about what kind of program it is.
    telling = [node for node in nodes if not node.op.is_elementwise and node.op is not BROADCAST][:2] or nodes[-1:]
    return f"{' and '.join(dict.fromkeys(map(_describe, telling)))} among {len(nodes)} ops"


def _describe(node: Node) -> str:
    floats = [value.element.type_class for value in node.operands if isinstance(value.element, FloatFormat)]
    source, result = node.operands[0].element.type_class, node.result.element.type_class
    if node.op.form in (Form.CAST, Form.SCALED_CAST, Form.REINTERPRET):
        return f"{node.op} from {source} to {result}"
    if node.op.form in (Form.MATMUL, Form.CONV) and floats and {*floats} != {result}:
        return f"{node.op} of {' and '.join(dict.fromkeys(floats[:2]))} into {result}"
    return f"{floats[0] if floats else source} {node.op}{' loop' * (node.op in (FOR, WHILE))}"
