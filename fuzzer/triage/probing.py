"""What a reduced case is asked once it is a finding: which op is to blame, and which types and flags matter."""

from dataclasses import replace

from ...corpus.cases.outcomes import Outcome
from ...corpus.cases.reproducer import Blame, Probe
from ...generators.building.novelty import format_of
from ...generators.formats import FLOATS
from ...generators.graph.ops import CONSTANT
from ..compilers.table import is_refused
from ..reduction.graph import plain_ops
from ..reduction.graph.reducer import GraphReduction


def blame_of(reduction: GraphReduction) -> Blame | None:
    """For a wrong result, the first op whose own result is wrong. For a failure, the op that the log points at."""
    subject = reduction.subject
    computing = [node for node in subject.program.nodes if node.op is not CONSTANT]
    blamed = next((node for node in subject.program.nodes if node.result.id in subject.blamed[:1]), None)
    is_certain = True
    if subject.wrong:
        exposed = subject.edited(results=[node.result for node in computing]) if len(computing) > 1 else None
        verdict = exposed and reduction.fails_alike(exposed)
        # Returning every value can undo the fusion that the bug needs.
        is_certain = len(computing) == 1 or verdict is not None
        blamed = computing[verdict.wrong.result if verdict and verdict.wrong else -1]
    if blamed is None:
        return None
    origins = reduction.harness.source_of([subject.case]).origins
    lines = tuple(line for line, origin in origins.items() if origin.value == blamed.result.id)
    return Blame(blamed.op.name, lines, is_certain)


def probes_of(reduction: GraphReduction) -> tuple[Probe, ...]:
    """The case without each of its flags, and while there is time, with each other type in place of its narrowest."""
    subject, configuration = reduction.subject, reduction.subject.case.configuration
    formats = filter(None, map(format_of, subject.program.nodes))
    own = min(formats, key=lambda each: each.width, default=None)
    probes, cases = [Probe("type", own.name, "same", reduction.best.outcome)] if own else [], []
    for flag in configuration.flags:
        without = replace(configuration, flags=tuple(each for each in configuration.flags if each != flag))
        cases.append(("without flag", flag, replace(subject.case, configuration=without)))
    lacking = reduction.harness.compiler.lacking_formats
    if own and own in FLOATS:
        others = [each for each in FLOATS if each is not own and each.name not in lacking]
        cases += (("type", each.name, plain_ops.retyped(subject, {own: each}, with_boundaries=True)) for each in others)
    for aspect, name, case in cases:
        if case and not is_refused(case) and reduction.has_time:
            verdict = reduction.verdict_on(case)
            result = "same" if verdict.shows(reduction.symptom) else "passes" if verdict.is_clean else "different"
            if verdict.outcome not in (Outcome.UNCHECKED, Outcome.UNSUPPORTED):
                probes.append(Probe(aspect, name, result, verdict.outcome))
    return tuple(probes)
