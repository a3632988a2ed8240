"""Triage: the stages that turn a failing case into a finding. Each acts only on the inquiries that it concerns."""

import math
import time
from dataclasses import dataclass, replace

from ...corpus.cases.case import Case
from ...corpus.cases.outcomes import KINDS, Outcome, Recheck
from ...corpus.cases.reproducer import Reproducer
from ...corpus.finding import Discovery
from ...corpus.known_bugs.catalogue import number_of, signature_with_cause
from ...corpus.known_bugs.deviations import Miscompile, deviation_of
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.known_bugs.triggers import Trigger
from ...corpus.naming import name_of, signature_of
from ...corpus.signatures.wrong_results import is_one_ulp_off, is_plainly_wrong
from ...generators.building.inputs import generate_inputs
from ...generators.graph.program import with_values
from ...oracles.symptoms import ErrorClass
from ..execution.harness import Harness
from ..execution.recording import attempt_of, reproducer_of
from ..execution.verdict import Verdict, judge
from ..processes.cpu_time import cpu_seconds_used
from ..reduction.graph import plain_inputs
from ..reduction.graph.decompose import open_up_op, split_comparison
from ..reduction.graph.passes import INPUT_PASSES, OP_PASSES, REWRITING_PASSES, SHAPE_PASSES, SIMPLIFYING_PASSES
from ..reduction.graph.reducer import GraphReduction
from ..reduction.graph.shapes import is_large
from .attribution import known_bug_in_a_part, known_bug_in_a_reduction, known_failure, shared_name
from .baseline import is_known_but_regressed, on_baseline, on_baseline_repeatedly
from .confirmer import Confirmer
from .explaining import explained
from .inquiry import TIMEOUT_SHARE_EXPORTED, TIMEOUT_SHARE_FOLLOWED, Inquiry, TriageReport
from .learning import triggers_of
from .peers import compare
from .probing import blame_of, probes_of
from .unconfirmed import Unconfirmed

REDUCTION_CPU_SECONDS = 30
# A kernel, or a failure that needs a whole pack, starts far larger than one small program.
_OPS_FOR_ONE_BUDGET, _MAX_BUDGETS = 12, 4
# The few cases that need these would otherwise be named without their ops.
_SPARE_BUDGETS = 3
_PROBING_CPU_SECONDS = 5
# A known bug by a new way only has its trigger to teach.
_KNOWN_BUG_CPU_SECONDS = 8
# Long enough to hold a type's special values.
_PART_SHAPE = (256,)


def confirm(inquiry: Inquiry) -> None:
    """A failure counts once it repeats alone, in a fresh process."""
    if inquiry.confirmed:
        return
    first, harness = inquiry.first.narrowed(), inquiry.harness_at(TIMEOUT_SHARE_FOLLOWED)
    if harness.device and first.attempt.compiled:
        harness.device.reset()
    if inquiry.graph_is_at_hand and inquiry.may_reduce:
        budgets = min(max(len(first.case.op_names) / _OPS_FOR_ONE_BUDGET, 1 + is_large(first.case)), _MAX_BUDGETS)
        reduction = GraphReduction(harness, inquiry.known_bugs, first, REDUCTION_CPU_SECONDS * budgets)
        reduction.is_called_off = inquiry.is_called_off
        if (again := reduction.verdict_on(first.case)).shows(first.symptom):
            inquiry.reduction, reduction.best = reduction, again
    else:
        again = judge(
            (harness if first.attempt.compiled else replace(harness, device=None)).alone(first.case), inquiry.known_bugs
        )
    inquiry.confirmed = again if again.shows(first.symptom) else None
    inquiry.is_put_off = bool(inquiry.record and again.attempt.failure and again.outcome is Outcome.UNCHECKED)
    # One that fails each time, but not in one way, is not flaky. A compiler that corrupts its memory does that.
    inquiry.is_flaky = not inquiry.confirmed and not (again.is_unexplained and again.outcome is first.outcome)


def ask_baseline(inquiry: Inquiry) -> None:
    """A failure that the baseline has too goes no further. A regression is reduced only to what is still one."""
    if not (inquiry.harness.baseline and inquiry.graph_is_at_hand and inquiry.best.outcome in KINDS):
        return
    harness = inquiry.harness_at(TIMEOUT_SHARE_FOLLOWED)
    inquiry.on_baseline = on_baseline(inquiry.best, harness, inquiry.known_bugs)
    if inquiry.on_baseline is Recheck.PASSES and (reduction := inquiry.graph):
        reduction.stays_within = lambda verdict: on_baseline(verdict, harness, inquiry.known_bugs) is Recheck.PASSES


def reduce_ops(inquiry: Inquiry) -> None:
    if reduction := inquiry.graph:
        reduction.take_shortcut()
        if is_known := known_failure(reduction) is not None:
            reduction.limit_to(_KNOWN_BUG_CPU_SECONDS)
        is_settled = reduction.run(OP_PASSES)
        if not (is_settled or is_known):
            reduction.limit_to(REDUCTION_CPU_SECONDS * _SPARE_BUDGETS)
            is_settled = reduction.run(OP_PASSES)
        # Names are made from ops. Any that are left for lack of time would make a duplicate.
        inquiry.is_reduced = is_settled or len(reduction.best.case.op_names) == 1


def learn_trigger(inquiry: Inquiry) -> None:
    """It comes before any pass that rewrites ops, so that the trigger still occurs in the original."""
    if (reduction := inquiry.graph) and not reduction.best.wrong:
        reduction.run((*SHAPE_PASSES, *OP_PASSES))
        # Ops that were left for lack of time may make no difference to its name.
        signature = known_failure(reduction) or shared_name(reduction.best, inquiry.harness, is_reduced=True).signature
        inquiry.lessons += triggers_of(reduction, inquiry.first.case, signature)
        if any(trigger.signature == signature for trigger in inquiry.known_bugs.triggers):
            inquiry.known_as = signature


def simplify(inquiry: Inquiry) -> None:
    """Plainer ops, types and values."""
    if (reduction := inquiry.graph) is None:
        return
    if not reduction.best.wrong:
        reduction.run(
            (*REWRITING_PASSES, *SIMPLIFYING_PASSES, *(INPUT_PASSES if reduction.best.attempt.compiled else ()))
        )
        return

    def is_plain(verdict: Verdict[Case]) -> bool:
        return is_plainly_wrong(reproducer_of(verdict, inquiry.harness))

    def is_misrounded(verdict: Verdict[Case]) -> bool:
        return verdict.outcome is Outcome.MISMATCH and is_one_ulp_off(reproducer_of(verdict, inquiry.harness))

    reduction.run((*REWRITING_PASSES, *SIMPLIFYING_PASSES))
    # An op that is wrong everywhere is wrong in many ways at zeros and NaNs. Each would be named as a bug.
    if (verdict := reduction.fails_alike(plain_inputs.with_ordinary_inputs(reduction.subject))) and is_plain(verdict):
        reduction.best, reduction.insists_on = verdict.narrowed(), is_plain
    elif len(reduction.best.case.op_names) == 1 and is_misrounded(reduction.best):
        # Zeros are the simplest operands, and would lead from a wrong rounding to any bug that the op has near zero.
        reduction.insists_on = is_misrounded
    reduction.run((*INPUT_PASSES, *SIMPLIFYING_PASSES))


def learn_deviation(inquiry: Inquiry) -> None:
    """A wrong result that a known bug in one of its parts explains is that bug."""
    if inquiry.best.wrong:
        case, is_reduced = reproducer_of(inquiry.best, inquiry.harness), inquiry.is_reduced
        deviation = deviation_of(case, signature_of(case, inquiry.harness.compiler.profile, is_reduced), is_reduced)
        inquiry.lessons += filter(None, [deviation])
        if isinstance(deviation, Miscompile) and (reduction := inquiry.graph):
            inquiry.known_as = known_bug_in_a_part(reduction) or known_bug_in_a_reduction(reduction)


def name(inquiry: Inquiry) -> None:
    if inquiry.graph:
        case = reproducer_of(inquiry.best, inquiry.harness_at(TIMEOUT_SHARE_EXPORTED))
        named = shared_name(inquiry.best, inquiry.harness, inquiry.is_reduced)
    else:
        # The record has the limits and the build of the campaign that met it.
        case = (
            replace(inquiry.record, wrong=inquiry.best.wrong)
            if inquiry.record
            else reproducer_of(inquiry.best, inquiry.harness)
        )
        named = name_of(case, inquiry.harness.compiler.profile, inquiry.is_reduced)
    seconds = cpu_seconds_used() - inquiry.started if inquiry.reduction else 0.0
    inquiry.discovery = Discovery(named, case, inquiry.is_reduced, inquiry.is_flaky, seconds)


def settle_regression(inquiry: Inquiry) -> None:
    """Of the case as it is stored. Reduction may have dropped the op or the flag that the baseline lacks."""
    if inquiry.on_baseline and inquiry.discovery and (baseline := inquiry.harness.baseline):
        result = on_baseline_repeatedly(inquiry.best, inquiry.harness_at(TIMEOUT_SHARE_FOLLOWED), inquiry.known_bugs)
        inquiry.discovery = replace(inquiry.discovery, on_baseline=(baseline.configuration.version, result))


def find_second_bug(inquiry: Inquiry) -> None:
    """One program can show two wrong results, and reduction follows only one."""
    if inquiry.graph and (confirmed := inquiry.confirmed) and confirmed.wrong and inquiry.lessons and inquiry.discovery:
        lesson = replace(inquiry.lessons[0], signature=inquiry.discovery.name.signature)
        rest = judge(confirmed.attempt, inquiry.known_bugs.with_bugs([lesson]))
        if rest.wrong and (rest.wrong, rest.known) != (confirmed.wrong, confirmed.known):
            inquiry.others.append(rest)


def look_behind(inquiry: Inquiry) -> None:
    """An op that fails to compile is avoided from now on. It must not hide a wrong result in one of its parts."""
    reduction, harness = inquiry.graph, inquiry.harness
    if (
        reduction is None
        or reduction.best.attempt.compiled
        or harness.device is None
        or len(reduction.best.case.op_names) > 1
    ):
        return
    parts = {}
    for case in filter(None, (*split_comparison(reduction.subject), *open_up_op(reduction.subject))):
        program = with_values(case.program, lambda value: replace(value, type=replace(value.type, shape=_PART_SHAPE)))
        parts[program] = Case(case.configuration, program, generate_inputs(program, 0, 0))
    attempts, _ = harness.packed([case for case in parts.values() if not inquiry.known_bugs.is_triggered_by(case)])
    inquiry.others += (verdict for attempt in attempts if (verdict := judge(attempt, inquiry.known_bugs)).wrong)


def probe(inquiry: Inquiry) -> None:
    """Which targets, types and flags matter, and which op is to blame."""
    if (reduction := inquiry.graph) is None or (discovery := inquiry.discovery) is None:
        return
    answers, alike = compare(reduction.best, inquiry.harness_at(TIMEOUT_SHARE_FOLLOWED), inquiry.peers)
    case = replace(discovery.reproducer, answers=answers)
    if [isinstance(lesson, Trigger) and lesson.pattern == case.program for lesson in inquiry.lessons] == [True]:
        inquiry.also_holds_for = alike
    if _is_news(discovery, inquiry.known_bugs):
        reduction.start_probing(_PROBING_CPU_SECONDS)
        case = replace(case, blame=blame_of(reduction), probes=probes_of(reduction))
    inquiry.discovery = replace(discovery, reproducer=case)


def explain(inquiry: Inquiry) -> None:
    """What the campaign's end cuts short is left to `lpfuzz explain`."""
    discovery = inquiry.discovery
    if inquiry.search_seconds is None or not (
        discovery and discovery.reproducer.outcome in KINDS and not discovery.is_flaky
    ):
        return
    if inquiry.reduction and _is_news(discovery, inquiry.known_bugs) and not inquiry.is_called_off():
        harness = inquiry.harness_at(TIMEOUT_SHARE_EXPORTED)
        case = explained(
            discovery.reproducer, harness, inquiry.known_bugs, inquiry.search_seconds, inquiry.is_called_off
        )
        if not inquiry.is_called_off():
            signature = discovery.name.signature
            signature = signature if number_of(signature) else signature_with_cause(case.identity) or signature
            inquiry.discovery = replace(discovery, name=replace(discovery.name, signature=signature), reproducer=case)


def _is_news(discovery: Discovery, known_bugs: KnownBugs) -> bool:
    """Whether the finding is new, or was only known as an inaccuracy."""
    known = [bug for bug in (*known_bugs.triggers, *known_bugs.deviations) if bug.signature == discovery.name.signature]
    was_mild = all(isinstance(bug, Miscompile) and bug.error_class is ErrorClass.INACCURATE for bug in known)
    return not known or (was_mild and discovery.reproducer.outcome is Outcome.MISMATCH)


STAGES = (
    confirm,
    ask_baseline,
    reduce_ops,
    learn_trigger,
    simplify,
    learn_deviation,
    name,
    settle_regression,
    find_second_bug,
    look_behind,
    probe,
    explain,
)


@dataclass(frozen=True, eq=False)
class TriageUnit:
    """A worker's triage of a stored case."""

    harness: Harness
    known_bugs: KnownBugs
    suspect: Reproducer
    reduce: bool
    peers: tuple[Harness, ...] = ()
    unconfirmed: Unconfirmed | None = None
    seconds: float = math.inf
    """Until the campaign ends."""
    regressed: frozenset[str] = frozenset()
    search_seconds: float | None = None

    def __call__(self) -> TriageReport:
        stop_at, started = time.monotonic() + self.seconds, cpu_seconds_used()
        confirmer = Confirmer(self.harness, self.known_bugs, self.unconfirmed)
        # A bug that was learnt while it waited may explain it.
        first = confirmer.judge(attempt_of(self.suspect))
        known_bugs = confirmer.known_bugs
        if is_known_but_regressed(first, self.harness, known_bugs, self.regressed):
            known_bugs = known_bugs.without(first.known - self.regressed)
            first = judge(first.attempt, known_bugs)
        inquiry = Inquiry(self.harness, known_bugs, first, self.reduce, self.peers, self.suspect)
        inquiry.stop_at, inquiry.started, inquiry.regressed = stop_at, started, self.regressed
        inquiry.search_seconds = self.search_seconds
        report = inquiry.go_through(STAGES if first.is_unexplained else ())
        met = (confirmer.by_its_log(confirmer.judge(attempt_of(case))) for case in report.others)
        others = [case for case, verdict in zip(report.others, met, strict=True) if verdict.is_unexplained]
        return replace(report, others=others, trials=confirmer.trials)
