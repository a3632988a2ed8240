"""The signature of a failure to compile or run."""

from dataclasses import replace
from itertools import chain

from ...generators.graph.nodes import Node
from ...generators.graph.program import Program
from ..cases.reproducer import Reproducer
from .diagnostics import diagnose, is_generic, is_in_instruction_selection, leaves_an_op
from .signature import Signature, bare_signature, with_op, with_source_ops
from .symptom import Symptom
from .wrong_results import typed_ops

_BY_LOG = ("message", "pass_name", "frames")


def signature_of_failure(case: Reproducer, is_reduced: bool) -> Signature:
    """A message that names one bug is enough. Any other needs the reduced program's ops too."""
    symptom, program = diagnose(case.outcome, case.log), case.program
    frames = " < ".join(symptom.frames)
    signature = replace(bare_signature(case), message=symptom.message, pass_name=symptom.pass_name, frames=frames)
    if signature.pipeline:
        # Reduction drops a tuning first. So the constraints allow what the compiler cannot do, whatever the ops are.
        return replace(signature, rule="tuned").named_by("rule", *_BY_LOG)
    if program is None:
        signature = with_source_ops(signature, case, is_reduced)
    elif not is_reduced:
        signature = replace(signature, rule="not reduced")
    else:
        signature = with_op(signature, program, _left_over(program, symptom))
        if leaves_an_op(symptom):
            # An op that every type lacks is one omission, and an op that only the emulated types lack is another.
            has_small_float = signature.types not in ("f32", "f16", "bf16")
            rule = "not lowered from torch" if "'torch." in symptom.message else "not lowered"
            by_type = ["types"] if has_small_float and rule == "not lowered" else []
            return replace(signature, rule=rule).named_by("rule", "op", *by_type)
        if is_in_instruction_selection(symptom) and len(program.op_names) == 1:
            # Which step gives up on an op depends on the length of its vectors.
            return replace(signature, rule="not selected").named_by("rule", "family", "op")
    if is_generic(symptom):
        return signature.named_by(*_BY_LOG, "family", "rule", "ops", "roots")
    return signature.named_by(*_BY_LOG)


def identity_of_failure(case: Reproducer, pass_name: str) -> str:
    """Of its cause, whatever the target and the front end. A message that many bugs end in needs the ops too."""
    symptom = diagnose(case.outcome, case.log)
    parts = [pass_name, symptom.message, *symptom.frames]
    if is_generic(symptom):
        ops = typed_ops(case.program) if case.program else "+".join(sorted(set(case.ops)))
        parts += [ops, case.configuration.tuned_pipeline]
    return " | ".join(filter(None, parts))


def _left_over(program: Program, symptom: Symptom) -> Node:
    nodes = program.all_nodes
    # LLVM's intrinsics have the names of MLIR's ops.
    named = (node for node in nodes if f".{node.op.mlir.rpartition('.')[2]}'" in symptom.raw_message)
    # Where the log names none, math is the dialect with gaps. The other ops only bring the gap to light.
    return next(chain(named, (node for node in nodes if node.op.mlir.startswith("math."))), nodes[-1])
