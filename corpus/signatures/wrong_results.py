"""The signature of a wrong result."""

from dataclasses import replace

import numpy as np

from ...generators.configuration.configuration import Frontend
from ...generators.graph.axes import axis_labels, has_tiled_sum
from ...generators.graph.nodes import Node
from ...generators.graph.ops import CONSTANT, PREDICATES, Form
from ...generators.graph.program import Program, assemble
from ...oracles.allowed import AllowedSet
from ...oracles.contracts import Contract
from ...oracles.expectation import expect
from ...oracles.freedoms import Freedom, departures_in
from ...oracles.reference import exact_result, has_exact_result, reference_values
from ...oracles.symptoms import ErrorClass, Typed, ValueClass, classify_error, classify_values, may_be_tie, region_of
from ..cases.outcomes import Outcome
from ..cases.reproducer import ElementIndex, Reproducer
from .signature import Signature, bare_signature, roots_of, with_op, with_source_ops

_UNREMARKABLE = (ValueClass.ZERO, ValueClass.TIE, ValueClass.ORDINARY)
_ROUNDING_FORMS = (Form.ARITHMETIC, Form.CAST, Form.COMPARE, Form.SELECT)


def signature_of_wrong_result(case: Reproducer, contract: Contract, is_reduced: bool) -> Signature:
    signature, program, place = bare_signature(case), case.program, case.wrong
    if program is None:
        return with_source_ops(signature, case, is_reduced).named_by("family", "rule", "ops")
    assert place is not None
    if freedom := _freedom_taken(case, place, contract):
        by_family = [] if freedom.departs_from else ["family"]
        return replace(signature, freedom=freedom.name).named_by(*by_family, "freedom")
    error = _error_class(case, place)
    if not is_reduced:
        types = case.results[place.result].expected.element.type_class
        return replace(signature, rule="not reduced", types=types, error=error).named_by(
            "family", "rule", "types", "error"
        )
    values, error = _classes(case, program, place, error)
    signature = replace(
        with_op(signature, program, program.nodes[-1]), ops=typed_ops(program), values=values, error=error
    )
    signature = _by_bystanders(signature, program, place) or _by_own_ops(signature, program)
    return signature.named_by("family", *signature.by, *(["frontend"] if contract.frontend is Frontend.TORCH else []))


def _by_bystanders(signature: Signature, program: Program, place: ElementIndex) -> Signature | None:
    """A result that is wrong only beside ops that do not feed it is named after those ops."""
    feeding = assemble(program.nodes, [program.results[place.result]]).nodes
    others = [node for node in program.nodes if node not in feeding and node.operands]
    if not others:
        return None
    names = "+".join(sorted({node.op.name for node in others}))
    signature = replace(signature, beside=roots_of(others), beside_ops=names, roots=roots_of(feeding))
    # Elementwise ops write nothing in place. If they are all there is, the result's own memory was badly planned.
    is_own_memory = all(node.op.is_elementwise for node in others)
    return signature.named_by("roots", "beside") if is_own_memory else signature.named_by("beside")


def _by_own_ops(signature: Signature, program: Program) -> Signature:
    last, is_lone = program.nodes[-1].op, len(program.op_names) == 1
    if last.form is Form.LOOP:
        # Its body is right without it, so what it carries goes astray, whichever ops and values show that.
        return signature.named_by("op", "shape")
    if is_lone and last.is_approximate:
        # A library function is one piece of code, whichever values it gets wrong. Reduction widens every type that
        # it can, so a function that is still narrow is right in f32, and has another bug.
        rule = "function" if signature.types == "f32" else "narrow function"
        # But one that fails on the plainest values has a worse bug than any at the edges of its domain.
        is_plain = (signature.values, signature.error) == (ValueClass.ORDINARY, ErrorClass.GROSS)
        return replace(signature, rule=rule).named_by("rule", "op", *["values"] * is_plain)
    if is_lone and has_tiled_sum(program.nodes[-1]):
        signature = replace(signature, ops=f"tiled {signature.ops}")
    if is_lone and last.form is Form.ARITHMETIC and signature.frontend == Frontend.TORCH:
        # linalg has it right, so the op's one lowering from torch is a formula that does not always hold.
        return signature.named_by("op")
    return signature.named_by("ops", "values", "error")


def _error_class(case: Reproducer, place: ElementIndex) -> ErrorClass:
    result = case.results[place.result]
    assert result.actual is not None
    return classify_error(result.expected, place.index, result.actual, result.reference)


def _classes(
    reproducer: Reproducer, program: Program, place: ElementIndex, error: ErrorClass
) -> tuple[ValueClass, ErrorClass]:
    """As broad as the bug, so that it is one finding, and no broader, since it excuses what it covers."""
    values, last = _value_class(reproducer, program, place), program.nodes[-1].op
    if reproducer.outcome is Outcome.INACCURACY:
        return ValueClass.ORDINARY, ErrorClass.INACCURATE
    if (values, error) == (ValueClass.ZERO, ErrorClass.SIGN):
        return values, error
    if values in _UNREMARKABLE and last.is_approximate and len(program.op_names) == 1:
        return _region(reproducer, program, place), ErrorClass.GROSS
    # Which ordinary value shows it, and how, says nothing about a bad approximation or a wrong index.
    is_structural = values in _UNREMARKABLE and (last.is_approximate or last.form not in _ROUNDING_FORMS)
    if is_structural or last.form is Form.LOOP or is_plainly_wrong(reproducer):
        return ValueClass.ORDINARY, ErrorClass.GROSS
    # A wrong rule for ties is one bug, among subnormals and at the edges too.
    is_at_tie = error is ErrorClass.ONE_ULP and _is_at_tie(reproducer, program, place)
    return ValueClass.TIE if is_at_tie else values, error


def is_plainly_wrong(reproducer: Reproducer) -> bool:
    """Whether ordinary values give a result that no slip in rounding explains."""
    program, place = reproducer.program, reproducer.wrong
    assert program is not None and place is not None
    if program.nodes[-1].op.is_approximate and _region(reproducer, program, place) is ValueClass.EXTREME:
        return False
    error = _error_class(reproducer, place)
    return error is not ErrorClass.ONE_ULP and _value_class(reproducer, program, place) is ValueClass.ORDINARY


def is_one_ulp_off(reproducer: Reproducer) -> bool:
    assert reproducer.wrong is not None
    return _error_class(reproducer, reproducer.wrong) is ErrorClass.ONE_ULP


def _freedom_taken(reproducer: Reproducer, place: ElementIndex, contract: Contract) -> Freedom | None:
    """The freedom that is not granted, and would have allowed the wrong element."""
    actual = reproducer.results[place.result].actual
    assert actual is not None
    # A lone elementwise op has no user to see it unrounded. A wider format only explains it by rounding it twice.
    is_lone = [node.op.is_elementwise for node in reproducer.case.program.nodes if node.operands] == [True]
    for freedom in (*contract.withheld, *departures_in(contract.frontend)):
        if not (freedom.keeps_wide and is_lone):
            expected = expect(reproducer.case.program, reproducer.inputs, contract.granting(freedom))
            if not expected[place.result].rejects(actual)[place.index]:
                return freedom
    return None


def typed_ops(program: Program) -> str:
    return ", ".join(
        f"{'reduce ' * bool(node.op.combiner)}{node.op.kin}{_predicate(node)}"
        f"({' '.join(each.element.type_class for each in node.operands)}) {node.result.element.type_class}"
        for node in program.all_nodes
        if node.op is not CONSTANT
    )


def _predicate(node: Node) -> str:
    """Reduction tries the first predicate, so any other is needed."""
    return "" if node.attributes.predicate in (None, PREDICATES[0]) else f" {node.attributes.predicate}"


def _is_at_tie(reproducer: Reproducer, program: Program, place: ElementIndex) -> bool:
    node, values = program.nodes[-1], reference_values(program, reproducer.inputs, reproducer.configuration.frontend)
    if node.result != program.results[place.result] or not (node.op.is_elementwise and has_exact_result(node)):
        return False
    return bool(np.asarray(may_be_tie(node, [AllowedSet.exactly(values[each]) for each in node.operands]))[place.index])


def _value_class(reproducer: Reproducer, program: Program, place: ElementIndex) -> ValueClass:
    return classify_values(*_feeding(reproducer, program, place))


def _region(reproducer: Reproducer, program: Program, place: ElementIndex) -> ValueClass:
    operands, result, _ = _feeding(reproducer, program, place)
    return region_of(operands, result)


def _feeding(reproducer: Reproducer, program: Program, place: ElementIndex) -> tuple[list[Typed], Typed, float]:
    """The operands of an element, its right result, and that result before rounding."""
    node = next(each for each in program.nodes if each.result == program.results[place.result])
    values = reference_values(program, reproducer.inputs, reproducer.configuration.frontend)
    labels = axis_labels(node)
    at = {letter: index for letter, index in zip(labels.result, place.index, strict=True) if letter not in labels.mixed}
    operands = [
        (
            AllowedSet.exactly(values[value][*(at.get(each, slice(None)) for each in letters), ...]),
            value.element,
        )
        for value, letters in zip(node.operands, labels.operands, strict=True)
    ]
    exact = exact_result(node, [values[e] for e in node.operands]) if has_exact_result(node) else values[node.result]
    result = AllowedSet.exactly(values[node.result][*place.index, ...]), node.result.element
    return (operands, result, float(np.asarray(exact)[place.index]))
