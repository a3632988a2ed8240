"""The unit of work that runs and judges one pack of a bundle. With no compiler, nothing can be reduced."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...corpus.cases.case import Case, joined
from ...corpus.cases.outcomes import KINDS
from ...corpus.finding import Name
from ...corpus.known_bugs.catalogue import current
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.tally import Tally
from ...generators.formats import to_f64
from ..execution.harness import Attempt, Harness, Pack
from ..execution.verdict import Verdict, judge
from ..triage.inquiry import Inquiry, TriageReport
from ..triage.stages import confirm, name
from .archive import Section, read_pack


@dataclass(frozen=True)
class RecordedHarness(Harness):
    """It can run a case again only in the pack that it was compiled into."""

    pack: Pack[Case] = field(kw_only=True)

    @cached_property
    def _again(self) -> list[Attempt[Case]]:
        return self.run(self.pack)

    def alone(self, case: Any) -> Attempt[Any]:
        """A case that is none of the pack's is the whole pack."""
        return next((attempt for attempt in self._again if attempt.case.program is case.program), self._again[0])


@dataclass(eq=False)
class ReplayReport:
    tally: Tally = field(default_factory=Tally)
    triaged: list[TriageReport] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class ReplayUnit:
    path: Path
    section: Section
    number: int
    harness: Harness

    def __call__(self) -> ReplayReport:
        pack = read_pack(self.path, self.number, self.section.configuration)
        verdicts = [judge(each, self.section.known_bugs) for each in self.harness.run(pack)]
        report = ReplayReport()
        for verdict, emulated in zip(verdicts, pack.attempts(), strict=True):
            report.tally.add(verdict.tally)
            if verdict.attempt.outputs and emulated.outputs:
                report.tally.compared += 1
                if not _agree(verdict.attempt, emulated):
                    report.tally.unlike_emulator.append(repr(emulated.case.program))
        harness = RecordedHarness(self.harness.configuration, self.harness.compiler, self.harness.device, pack=pack)
        if (failure := verdicts[0].attempt.failure) and failure.outcome in KINDS:
            # Only a compiler could take the pack apart.
            verdicts = [judge(Attempt(joined(pack.cases), True, failure), KnownBugs())]
        for verdict in (verdict for verdict in verdicts if verdict.outcome in KINDS):
            if verdict.symptom:
                report.triaged.append(_triaged(harness, self.section.known_bugs, verdict))
            report.triaged += (self._known(harness, signature, verdict) for signature in verdict.known)
        return report

    def _known(self, harness: Harness, signature: str, verdict: Verdict[Case]) -> TriageReport:
        """A bug that the bundle's maker had found. Its witness is an element that the others do not explain."""
        others = KnownBugs(
            deviations=tuple(bug for bug in self.section.known_bugs.deviations if bug.signature != signature)
        )
        others = others if judge(verdict.attempt, others).wrong else KnownBugs()
        report = _triaged(harness, others, judge(verdict.attempt, others))
        assert report.discovery is not None
        return replace(
            report, discovery=replace(report.discovery, name=Name(current(signature), self.section.titles[signature]))
        )


def _triaged(harness: Harness, known_bugs: KnownBugs, verdict: Verdict[Case]) -> TriageReport:
    return Inquiry(harness, known_bugs, verdict, may_reduce=False).go_through((confirm, name))


def _agree(first: Attempt, second: Attempt) -> bool:
    """Bit for bit, but that any NaN is as good as another."""
    assert first.outputs and second.outputs
    for ours, theirs in zip(first.outputs, second.outputs, strict=True):
        for a, b in zip(map(to_f64, ours), map(to_f64, theirs), strict=True):
            if not np.all((np.isnan(a) & np.isnan(b)) | (a.view(np.int64) == b.view(np.int64))):
                return False
    return True
