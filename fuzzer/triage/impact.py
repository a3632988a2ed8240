"""How much a bug matters: what its case does at ordinary sizes, on ordinary values and with default flags."""

import math
from dataclasses import replace

import numpy as np

from ...corpus.cases.case import Case
from ...corpus.cases.explanation import Impact, Rank
from ...corpus.cases.outcomes import KINDS, Outcome
from ...corpus.cases.reproducer import Reproducer
from ...corpus.known_bugs.deviations import expect_despite
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.signatures.diagnostics import is_hazard, is_unimplemented, leaves_an_op, symptom_of
from ...corpus.signatures.symptom import Slack
from ...corpus.signatures.titles import WHAT_HAPPENS
from ...generators.building.ordinary import at_ordinary_sizes, ordinary_inputs
from ...generators.configuration.configuration import Configuration
from ...generators.configuration.flags import with_flags
from ...generators.formats import FloatFormat, element_type_of, to_f64
from ...generators.graph.program import Program
from ..compilers.table import contract_of, is_refused
from ..execution.harness import Harness
from ..execution.verdict import Verdict, judge

# Of a typical result. A smaller error is lost in the next rounding to f16.
_NOTICEABLE = 2.0**-12
# A result beyond f16's range is no ordinary one.
_LARGEST_ORDINARY = 65504


def impact_of(case: Reproducer, harness: Harness, others: KnownBugs) -> Impact | None:
    """None for a source that has no graph, which cannot be grown."""
    if case.program is None:
        return None
    compiler, own = harness.compiler, replace(case.configuration, version=harness.compiler.version)
    variant = next((each for each in compiler.configurations(own.target) if each.features == own.features), own)
    default = replace(own, flags=variant.flags, tuning=None)
    if is_refused(replace(case.case, configuration=default)):
        default = with_flags(default, compiler.profile.variations, [compiler.profile.emulation_flag])
    harness = replace(harness, device=harness.device if case.recipe.runners else None)
    programs = list(filter(compiler.profile.language(own.frontend).can_print, at_ordinary_sizes(case.program)))

    def tried(program: Program, configuration: Configuration) -> tuple[Impact | None, str]:
        """The impact if the bug shows, and otherwise what happens."""
        # A failure seldom depends on values, and a large kernel is slow to emulate.
        grown = Case(configuration, program, ordinary_inputs(program)[: None if case.wrong else 1])
        verdict = judge(harness.alone(grown), others if case.wrong else KnownBugs())
        flags = " ".join(configuration.flags) or "default flags"
        opening = f"With {flags}, on {' and '.join(dict.fromkeys(str(e.type) for e in program.inputs)) or 'no inputs'},"
        impact = _effect_of(case, verdict, others, opening)
        return impact and replace(impact, source=harness.source_of([grown]).text), f"{opening} {_what_else(verdict)}."

    spared = []
    for program in programs:
        impact, otherwise = tried(program, default)
        if impact:
            return impact
        spared.append(otherwise)
    if not spared:
        return None
    # A tuning is for one size.
    for program in programs if {*own.flags} - {*default.flags} and not own.tuning else ():
        if impact := tried(program, own)[0]:
            return Impact(Rank.CORNER, f"{spared[0]} {impact.effect}", impact.source)
    return Impact(Rank.CORNER, spared[0])


def _effect_of(case: Reproducer, verdict: Verdict[Case], others: KnownBugs, opening: str) -> Impact | None:
    """None unless it shows the case's bug, in a way that a user would notice."""
    if verdict.symptom and is_hazard(verdict.symptom) and (case.failure is None or is_hazard(symptom_of(case.failure))):
        return Impact(Rank.SILENT, f"{opening} its results are left to chance, and a GPU would report nothing.")
    if case.failure is None:
        effects = (
            [_error_in(verdict, number, others, opening) for number in range(len(verdict.allowed))]
            if verdict.wrong
            else []
        )
        return max(filter(None, effects), key=lambda impact: impact.harm, default=None)
    symptom = symptom_of(case.failure)
    # Which message an op that is not lowered ends in depends on the size.
    is_left_too = verdict.symptom is not None and leaves_an_op(symptom) and leaves_an_op(verdict.symptom)
    if not (is_left_too or verdict.shows(symptom, Slack.CRASH_SITE)):
        return None
    is_lone_op = [node.op.is_elementwise for node in verdict.case.program.nodes if node.operands] == [True]
    rank = Rank.MISSING if is_unimplemented(symptom, is_lone_op) else Rank.BLOCKS
    return Impact(rank, f"{opening} it {WHAT_HAPPENS[case.outcome]}.")


def _error_in(verdict: Verdict[Case], number: int, others: KnownBugs, opening: str) -> Impact | None:
    outputs = (verdict.attempt.outputs or ())[number]
    case, inputs = verdict.case, verdict.case.input_sets[number]
    allowed = expect_despite(
        others.deviations_for(case.configuration), case.program, inputs, contract_of(case.configuration)
    )
    for expected, output, reference in zip(allowed, outputs, case.reference(inputs, outputs), strict=True):
        element, actual, right = element_type_of(reference), to_f64(output), to_f64(reference)
        is_ordinary = np.abs(right) <= _LARGEST_ORDINARY
        if not (wrong := expected.rejects(output) & is_ordinary).any():
            continue
        typical = math.sqrt(np.mean(np.square(right[is_ordinary]))) or 1.0
        with np.errstate(invalid="ignore"):
            errors = np.where(wrong, np.nan_to_num(np.abs(actual - right), nan=np.inf, posinf=np.inf), 0)
        ulps = np.abs(element.ordinals(output) - element.ordinals(reference))
        noticed = (errors > _NOTICEABLE * typical) & ((ulps > 1) | (not isinstance(element, FloatFormat)))
        if noticed.any():
            worst = np.unravel_index(np.argmax(np.where(noticed, errors, 0)), errors.shape)
            effect = (
                f"{opening} ordinary values make {int(noticed.sum()):,} of {noticed.size:,} results wrong."
                f" The worst is {actual[worst]:.6g} where {right[worst]:.6g} is right."
            )
            harm = math.sqrt(np.mean(np.square(np.minimum(errors / typical, 1))))
            return Impact(Rank.SILENT, effect, harm=harm)
    return None


def _what_else(verdict: Verdict[Case]) -> str:
    if verdict.attempt.failure:
        return f"it {'fails in another way' if verdict.outcome in KINDS else 'could not be tried'}, which may hide this"
    if verdict.wrong:
        return "ordinary values give errors only in the last place, or far below the size of the results"
    if verdict.outcome is Outcome.UNCHECKED:
        return "its results could not be judged"
    return "it compiles" if verdict.outcome is Outcome.NOT_RUN else "ordinary values do not show it"
