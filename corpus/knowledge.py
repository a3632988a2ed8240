"""What earlier findings have taught, for one configuration. Workers get it with each unit of work."""

from dataclasses import dataclass

from ..generators.program import Program
from .case import Failure
from .deviations import Deviation
from .signatures import symptom_of
from .triggers import Trigger

Lesson = Trigger | Deviation


@dataclass(frozen=True)
class Knowledge:
    triggers: tuple[Trigger, ...] = ()
    deviations: tuple[Deviation, ...] = ()

    def with_lesson(self, lesson: Lesson) -> "Knowledge":
        if lesson in self.triggers or lesson in self.deviations:
            return self
        if isinstance(lesson, Trigger):
            return Knowledge((*self.triggers, lesson), self.deviations)
        return Knowledge(self.triggers, (*self.deviations, lesson))

    def is_triggered_by(self, program: Program) -> bool:
        return any(trigger.nodes_in(program) for trigger in self.triggers)

    def recognise(self, program: Program, failure: Failure) -> str | None:
        """The signature of the known failure that this is."""
        symptom = symptom_of(failure)
        known = (each for each in self.triggers if each.symptom == symptom and each.nodes_in(program))
        return next((each.signature for each in known), None)
