"""The stages that a user's source goes through first. They need IREE's MLIR bindings, which the others do not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ...generators.importing.locations import without_locations
from ..compilers.compiler import InvalidSourceError
from ..compilers.iree.flags import EXPORTING_FLAGS
from ..execution.source_case import SourceCase
from ..execution.user_source import Sample
from ..execution.verdict import judge
from ..execution.weights import Weights
from ..reduction.mlir.reducer import SourceReduction
from .inquiry import Inquiry
from .stages import REDUCTION_CPU_SECONDS

# A user's source also gets the time of this many compiles. Beyond that, `reduce` is the command to use.
_SOURCE_COMPILES = 4
# The graph's reducer starts from programs of a few dozen ops.
_MAX_GRAPH_NODES = 100
_MAX_INLINED_BYTES = 64 << 20


def make_plain(inquiry: Inquiry) -> None:
    """A kernel's launch cannot be edited, and a source without its weights cannot be run by anyone else."""
    first = inquiry.first.narrowed()
    if not isinstance(case := first.case, SourceCase) or case.compared_with:
        return
    for sample in _plainer(case.sample, first.attempt.compiled):
        with suppress(InvalidSourceError):
            plainer = replace(
                case.with_sample(sample), copy_of=case.copy_of and case.with_sample(_inlined(case.copy_of.sample))
            )
            if (verdict := judge(inquiry.harness.alone(plainer), inquiry.known_bugs)).shows(first.symptom):
                inquiry.first = verdict
                return


def _plainer(sample: Sample, has_compiled: bool) -> Iterator[Sample]:
    if sample.plain:
        yield replace(sample, text=without_locations(sample.plain)[0], plain=None, fixed=frozenset())
    elif has_compiled and 0 < sample.weights.size <= _MAX_INLINED_BYTES:
        yield (inlined := _inlined(sample))
        # The compiler can fold weights that it sees. This has it move them to an archive again.
        yield replace(inlined, flags=(*inlined.flags, *EXPORTING_FLAGS))


def _inlined(sample: Sample) -> Sample:
    flags = tuple(flag for flag in sample.flags if not flag.startswith("--iree-parameter-import"))
    return replace(sample, text=sample.weights.inlined_in(sample.text), flags=flags, weights=Weights())


def reduce_source(inquiry: Inquiry) -> None:
    first = inquiry.first
    if (
        isinstance(first.case, SourceCase)
        and inquiry.may_reduce
        and not (first.case.sample.graph or first.case.sample.plain)
    ):
        seconds = inquiry.source_seconds or REDUCTION_CPU_SECONDS + _SOURCE_COMPILES * first.attempt.compile_seconds
        inquiry.reduction = reduction = SourceReduction(inquiry.harness, first, seconds, inquiry.blamed_line)
        reduction.on_better = inquiry.on_better
        inquiry.is_reduced = reduction.reduce() and reduction.best.case.copy_of is None
        # A smaller source that fails alike has shown that the failure repeats.
        inquiry.confirmed = reduction.best if reduction.has_improved else None


def move_to_graph(inquiry: Inquiry) -> None:
    """If lpfuzz's own print of a user's program fails alike, it is reduced and named as a campaign's would be."""
    best = inquiry.best.narrowed()
    is_wanted = isinstance(best.case, SourceCase) and (inquiry.may_reduce or best.case.sample.graph)
    if is_wanted and (case := best.case.as_graph(_MAX_GRAPH_NODES)):
        with suppress(InvalidSourceError):
            if (verdict := judge(inquiry.harness.alone(case), inquiry.known_bugs)).shows(best.symptom):
                inquiry.first, inquiry.reduction, inquiry.confirmed, inquiry.is_reduced = verdict, None, None, False


SOURCE_STAGES = (make_plain, reduce_source, move_to_graph)
