"""Cases that reached new blocks of a compiler: a database's own, and the seeds that come with lpfuzz."""

import json
import lzma
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..generators.configuration.configuration import Configuration
from ..generators.graph.ops import Group
from ..generators.graph.program import Program
from ..generators.graph.serialisation import Json, program_from_json, program_to_json
from .cases.documents import configuration_from_json, configuration_to_json

SEEDS_FILE = Path(__file__).with_name("seeds.json.xz")


@dataclass(frozen=True)
class Kept:
    """A program with its flags and its tuning."""

    configuration: Configuration
    program: Program
    groups: tuple[Group, ...]
    """Those that its campaign drew from."""
    is_kernel: bool
    reward: float

    def to_json(self) -> Json:
        return {
            "configuration": configuration_to_json(self.configuration),
            "program": program_to_json(self.program),
            "groups": self.groups,
            "kernel": self.is_kernel,
        }

    @classmethod
    def from_json(cls, data: Json, reward: float = 0) -> "Kept":
        configuration, program = configuration_from_json(data["configuration"]), program_from_json(data["program"])
        return cls(configuration, program, tuple(map(Group, data["groups"])), data["kernel"], reward)


@dataclass(frozen=True, eq=False)
class Seed:
    case: Kept
    files: Mapping[str, int]
    """By source file, the blocks that it reaches and most programs do not. Names hold from one build to the next."""


def read_seeds() -> list[Seed]:
    """Each adds most to those before it, for its time."""
    documents = json.loads(lzma.decompress(SEEDS_FILE.read_bytes()))
    return [Seed(Kept.from_json(document), document["files"]) for document in documents]


def write_seeds(seeds: Iterable[Seed]) -> None:
    documents = [{**seed.case.to_json(), "files": seed.files} for seed in seeds]
    SEEDS_FILE.write_bytes(lzma.compress(json.dumps(documents).encode()))
