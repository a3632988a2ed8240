"""The unit of work that fuzzes: generate, pack, compile, run, judge."""

import math
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ..corpus.case import Case, joined
from ..corpus.knowledge import Knowledge
from ..corpus.outcomes import Outcome
from ..corpus.reproducer import Reproducer
from ..corpus.tally import OWN_FAULT, Tally
from ..generators.builder import generate_program
from ..generators.choices import SeededChoices
from ..generators.errors import MachineError
from ..generators.inputs import generate_inputs
from ..generators.ops import Form
from ..generators.program import Program
from ..generators.retyping import with_formats
from ..generators.space import ProgramSpace
from .harness import Attempt, Harness, Pack
from .steering import stand_ins, steer_around
from .verdict import Verdict, judge, reproducer_of

# How often a program keeps a known trigger, so that hits are counted and a fix would be seen.
_RETRY_PERCENT = 3


@dataclass(frozen=True)
class Fault:
    """An error in lpfuzz's own code. It is never a finding."""

    traceback: str
    subject: str


@dataclass(eq=False)
class FuzzReport:
    tally: Tally = field(default_factory=Tally)
    hits: Counter[str] = field(default_factory=Counter)
    """By the signature of a known finding."""
    suspects: list[Reproducer] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    packs: list[Pack] = field(default_factory=list)
    """What was compiled, if the unit is asked to keep it."""
    broken_packs: int = 0
    """Cases that failed in a pack, and so cost it a compile."""


@dataclass(frozen=True, eq=False)
class FuzzUnit:
    harness: Harness
    knowledge: Knowledge
    space: ProgramSpace
    seed: int
    indices: range
    pack_size: int
    steer: bool
    keeps_packs: bool = False

    def __call__(self) -> FuzzReport:
        report = FuzzReport()
        for pack in self._packs(report):
            self._run_guarded(pack, report)
        return report

    def _packs(self, report: FuzzReport) -> Iterator[list[Case]]:
        together: list[Case] = []
        for index in self.indices:
            generated = generate_program(self.space, self.seed, index)
            program = self._in_accepted_formats(generated)
            case = Case(self.harness.configuration, program, generate_inputs(program, self.seed, index))
            if self.steer and self.knowledge.is_triggered_by(case):
                retry = SeededChoices("retry", self.seed, index).percent(_RETRY_PERCENT)
                steered = None if retry else steer_around(case, self.knowledge)
                if steered is None:
                    yield [case]
                    continue
                case = steered
            report.tally.steered += case.program != generated
            if _is_slow_to_compile(case):
                yield [case]
            else:
                together.append(case)
        # Packs of even size, since a small last one would cost as much to start as the others.
        count = math.ceil(len(together) / self.pack_size)
        yield from (together[at::count] for at in range(count))

    def _in_accepted_formats(self, program: Program) -> Program:
        if self.steer and (formats := stand_ins(self.harness.configuration, self.space)):
            changed = with_formats(program, formats)
            return changed if changed.op_names and set(changed.inputs).isdisjoint(changed.results) else program
        return program

    def _run_guarded(self, pack: list[Case], report: FuzzReport) -> None:
        """A fault costs only the case that brings it on."""
        try:
            attempts, joint_attempts = self.harness.packed(pack)
            verdicts, joint = self._judged(attempts, joint_attempts)
            suspects = [reproducer_of(each, self.harness) for each in (*verdicts, *joint) if self._needs_triage(each)]
        except (MachineError, OSError):
            raise
        except Exception:
            if len(pack) == 1:
                report.tally.add(Tally.unchecked(1, OWN_FAULT))
                report.faults.append(Fault(traceback.format_exc(), repr(pack[0].program)))
            else:
                self._run_guarded(pack[: len(pack) // 2], report)
                self._run_guarded(pack[len(pack) // 2 :], report)
            return
        report.suspects += suspects
        # Triage counts the hits of the cases that it gets.
        report.hits.update(
            signature for each in (*verdicts, *joint) if not each.is_unexplained for signature in each.known
        )
        report.broken_packs += sum(each.failure is not None for each in attempts) if len(pack) > 1 else 0
        for verdict in verdicts:
            report.tally.add(verdict.tally)
            if verdict.own_error:
                report.faults.append(Fault(verdict.own_error, repr(verdict.attempt.case.program)))
        if self.keeps_packs:
            report.packs += dict.fromkeys(each.pack for each in attempts if each.pack)

    def _judged(self, attempts: list[Attempt], joint_attempts: list[Attempt]) -> tuple[list[Verdict], list[Verdict]]:
        """A verdict for each case, and those for failures that need several cases together."""
        verdicts = [judge(each, self.knowledge, always_ask_eager=True) for each in attempts]
        wrong_together: list[Pack] = []
        for position, verdict in enumerate(verdicts):
            shared = verdict.attempt.pack
            if verdict.wrong and shared and len(shared.cases) > 1:
                alone = judge(self.harness.alone(verdict.attempt.case), self.knowledge)
                if alone.is_unexplained:
                    verdicts[position] = alone
                else:
                    verdicts[position] = replace(verdict, wrong=None)
                    wrong_together.append(shared)
        whole = (
            Attempt(joined(each.cases), True, None, tuple(each.outputs or ())) for each in dict.fromkeys(wrong_together)
        )
        return verdicts, [judge(each, self.knowledge) for each in (*joint_attempts, *whole)]

    def _needs_triage(self, verdict: Verdict) -> bool:
        return verdict.is_unexplained and (self.steer or verdict.outcome is not Outcome.UNSUPPORTED)


def _is_slow_to_compile(case: Case) -> bool:
    """An 8-bit accumulator is emulated at every step, which can take a minute. A pack would wait for it."""
    return any(
        node.op.form in (Form.MATMUL, Form.CONV) and node.result.element.width <= 8 for node in case.program.nodes
    )
