"""The triggers and deviations that ship with the catalogue. A campaign uses one only once it is confirmed."""

import json
from dataclasses import dataclass
from functools import cache

from ...generators.configuration.configuration import Configuration
from ...generators.configuration.targets import target_named
from ..finding import Finding
from ..signatures.signature import owner_in
from .catalogue import FOLDER, current, number_of
from .documents import known_bug_from_json
from .known_bugs import KnownBug, KnownBugs
from .triggers import Trigger

LESSONS_FILE = FOLDER / "lessons.json"


@dataclass(frozen=True, eq=False)
class Lesson:
    bug: KnownBug
    seen_on: frozenset[str]
    """The labels of the configurations that taught it."""

    @property
    def entry(self) -> int | None:
        """None for a deliberate refusal, which is no bug."""
        return number_of(self.bug.signature)

    @property
    def targets(self) -> set[str]:
        return {label.partition(" ")[0] for label in self.seen_on}


@cache
def catalogue_lessons() -> tuple[Lesson, ...]:
    return tuple(
        Lesson(known_bug_from_json(current(row["signature"]), row["lesson"]), frozenset(row["seen_on"]))
        for row in json.loads(LESSONS_FILE.read_text("utf-8"))
    )


def lessons_for(configuration: Configuration, whole_family: bool = False) -> list[Lesson]:
    """A deviation holds for a family. Trying another target's triggers only pays on a target that has none."""
    own = configuration.target
    offered = (lesson for lesson in catalogue_lessons() if owner_in(lesson.bug.signature) == configuration.owner)
    related = [lesson for lesson in offered if own.family in {target_named(name).family for name in lesson.targets}]
    triggers = [lesson for lesson in related if isinstance(lesson.bug, Trigger)]
    if whole_family or not any(own.name in lesson.targets for lesson in triggers):
        return related
    return [lesson for lesson in related if own.name in lesson.targets or not isinstance(lesson.bug, Trigger)]


def catalogued_besides(finding: Finding) -> KnownBugs:
    """What the catalogue knows of the other bugs of its family."""
    lessons = lessons_for(finding.reproducer.configuration)
    return KnownBugs().with_bugs(lesson.bug for lesson in lessons if lesson.entry != finding.known_as)
