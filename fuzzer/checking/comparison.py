"""Holds the targets against each other, where the oracle cannot judge a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...corpus.cases.case import Outputs
from ...corpus.cases.checked import Note
from ...corpus.cases.outcomes import KINDS, Outcome
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...generators.configuration.targets import Family
from ...generators.formats import FloatFormat, element_type_of, to_f64
from ...generators.graph.program import InputSet
from ...generators.importing.values import Unknown
from ...oracles.contracts import Contract
from ...oracles.expectation import Expectation
from ..execution.harness import Harness, Pack
from ..execution.source_case import SourceCase
from ..execution.verdict import Verdict, judge
from .distances import GROSS, close_to, is_gross
from .stepwise import Inspection

# A result that jumps, as an argmax does at a tie, can differ grossly with no bug. To find those, the inputs are
# nudged by more than two compilers' roundings differ. A real difference strikes more elements than that does.
_NUDGES, _NUDGE_SHARE, _MARGIN = 8, 2.0**-6, 2


@dataclass(frozen=True, eq=False)
class ComparedCase(SourceCase):
    """Some of its results are held to those of another target, or of another way to run it."""

    peer: str = ""
    theirs: Mapping[int, np.ndarray] = field(default_factory=dict)
    """By the position of the result."""
    share: float = GROSS
    """Of their magnitude, how far its own may be from them."""

    @property
    def compared_with(self) -> str:
        return self.peer

    def reference(self, inputs: InputSet, outputs: Outputs | None) -> Outputs:
        return tuple(self.theirs.get(at, own) for at, own in enumerate(super().reference(inputs, outputs)))

    def allowed(self, inputs: InputSet, outputs: Outputs | None, contract: Contract) -> tuple[Expectation, ...]:
        known = super().allowed(inputs, outputs, contract)
        return tuple(
            close_to(self.theirs[at], self.share) if at in self.theirs else own for at, own in enumerate(known)
        )


def held_to(
    whole: Verdict[SourceCase], peer: str, theirs: Mapping[int, np.ndarray], share: float = GROSS
) -> Verdict[SourceCase]:
    case = ComparedCase(
        whole.case.configuration, whole.case.sample.with_inputs(whole.inputs), None, peer, theirs, share
    )
    return judge(replace(whole.narrowed().attempt, case=case), KnownBugs())


def compared(harness: Harness, own: Inspection, inspections: Sequence[Inspection]) -> Inspection:
    """With a note for each other target, and a mismatch if it differs grossly and is the likelier to be wrong."""
    # A deep model's roundings drift apart by more than any fixed share.
    if own.whole.outputs is None or own.outcome is not Outcome.UNCHECKED or own.whole.case.sample.is_model:
        return own
    running = [found for found in inspections if found.whole.outputs and found.outcome not in KINDS]
    if len(running) < 2:
        return replace(
            own, notes=(*own.notes, Note(None, "With a second --target that runs, their results would be compared."))
        )
    found = own
    for peer in (peer for peer in running if peer is not own):
        text, theirs = _difference(harness, own.whole, peer.whole)
        found = replace(found, notes=(*found.notes, Note(None, text)))
        if theirs and found.outcome is Outcome.UNCHECKED and _suspicion(own, running) > _suspicion(peer, running):
            verdict = held_to(own.whole, peer.whole.case.configuration.label, theirs)
            found = replace(found, outcome=verdict.outcome, telling=verdict) if verdict.wrong else found
    return found


def _difference(
    harness: Harness, own: Verdict[SourceCase], peer: Verdict[SourceCase]
) -> tuple[str, dict[int, np.ndarray]]:
    """What to say, and the peer's results that nothing excuses the difference from."""
    assert own.outputs and peer.outputs
    case, label = own.case, peer.case.configuration.label
    unjudged = [
        at for at, result in enumerate(case.imported.results) if isinstance(result, Unknown) or case.is_fully_known
    ]
    pairs = {at: (own.outputs[at], peer.outputs[at]) for at in unjudged}
    if any(ours.shape != theirs.shape for ours, theirs in pairs.values()):
        return f"Its results have other sizes than on {label}.", {}
    ours, theirs = (np.concatenate([to_f64(pair[side]).ravel() for pair in pairs.values()]) for side in (0, 1))
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    elements = f"{ours.size:,} elements that were not judged"
    if not differs.any():
        return f"All {elements} equal those on {label}.", {}
    with np.errstate(invalid="ignore"):
        worst = np.where(differs, np.nan_to_num(np.abs(ours - theirs), nan=np.inf), 0).argmax()
    gap = f"at most {ours[worst]:.9g} against {theirs[worst]:.9g}"
    gross = {at: int(is_gross(*pair).sum()) for at, pair in pairs.items()}
    if not any(gross.values()):
        return f"{differs.sum():,} of {elements} differ slightly on {label}, {gap}.", {}
    text = f"{sum(gross.values()):,} of {elements} differ grossly on {label}, {gap}."
    if case.is_fully_known:
        return f"{text} The oracle allows both.", {}
    if case.sample.inputs is None and case.sample.addressing:
        return f"{text} Generated indices may cause that. To find out, give some with --input.", {}
    jumps = _jumps(harness, own)
    unexcused = {at: pairs[at][1] for at, count in gross.items() if count > _MARGIN * jumps[at]}
    if not unexcused:
        return f"{text} Inputs that differ in their last bits do that too, so it need be no bug.", {}
    return f"{text} One of the two is wrong. No oracle backs this, or says which.", unexcused


def _jumps(harness: Harness, own: Verdict[SourceCase]) -> list[int]:
    """For each result, how many elements change grossly when the same compiled code gets nudged inputs."""
    assert own.outputs and own.attempt.pack
    random = np.random.default_rng(own.case.sample.seed)

    def nudged(array: np.ndarray) -> np.ndarray:
        if not isinstance(element := element_type_of(array), FloatFormat):
            return array
        share = max(_NUDGE_SHARE, 2.0 ** (1 - element.precision))
        return element.cast(to_f64(array) * (1 + share * random.uniform(-1, 1, array.shape)))

    first, *more = (tuple(map(nudged, own.inputs)) for _ in range(_NUDGES))
    case = own.case.with_sample(replace(own.case.sample, inputs=first, more_inputs=tuple(more)))
    (attempt,) = harness.run(Pack([case], own.attempt.pack.artifact))
    if attempt.outputs is None:
        return [array.size for array in own.outputs]
    changes = ([is_gross(before, run[at]) for run in attempt.outputs] for at, before in enumerate(own.outputs))
    return [int(np.any(changed, axis=0).sum()) for changed in changes]


def _suspicion(found: Inspection, running: Sequence[Inspection]) -> tuple[int, int, bool, int]:
    """The odd one out comes first, then the one with more NaNs and infinities, then a GPU, then the later."""
    outputs = found.whole.outputs or ()

    def differs(other: Inspection) -> bool:
        pairs = zip(outputs, other.whole.outputs or (), strict=True)
        return any(is_gross(ours, theirs).any() for ours, theirs in pairs)

    not_finite = sum(int((~np.isfinite(to_f64(array))).sum()) for array in outputs)
    is_gpu = found.whole.case.configuration.target.family is not Family.CPU
    return sum(map(differs, running)), not_finite, is_gpu, running.index(found)
