"""Which programs a builder may make."""

from collections.abc import Iterable
from dataclasses import dataclass

from .configuration import Frontend
from .errors import UserError
from .formats import DEFAULT_FORMATS, F32, FLOATS, STORAGE, FloatFormat, parse_formats
from .graph import Node, Spelling
from .ops import Group, Op, parse_groups

Wording = tuple[object, ...]


def wording_of(node: Node) -> Wording:
    """What mainly decides which ops of MLIR a node is printed with."""
    return node.op, node.spelling is Spelling.PLAIN, node.attributes.cycle is None


@dataclass(frozen=True)
class ProgramSpace:
    formats: tuple[FloatFormat, ...] = DEFAULT_FORMATS
    groups: tuple[Group, ...] = tuple(Group)
    max_ops: int = 12
    """Without constants, and with a loop as one op."""
    frontend: Frontend = Frontend.LINALG
    unknown: frozenset[Op | Wording] = frozenset()
    """What the compiler under test cannot parse: whole ops, and ways to print one."""

    def __post_init__(self) -> None:
        if not self.formats or not self.groups or self.max_ops < 1:
            raise UserError("Programs need at least one type, one op group and one op.")
        if self.is_torch and not self.suits_torch:
            raise UserError("torch has too few of these types. Add a type, or give --frontend linalg.")
        if not self.usable_groups:
            raise UserError("A cast needs a type besides f32. Add a type or an op group.")

    @classmethod
    def parse(
        cls, dtypes: Iterable[str] | None = None, ops: Iterable[str] | None = None, max_ops: int = 12
    ) -> "ProgramSpace":
        """Takes names as `--dtypes` and `--ops` do, as a list or separated by commas. None means the default."""
        return cls(
            DEFAULT_FORMATS if dtypes is None else parse_formats(_names(dtypes)),
            tuple(Group) if ops is None else parse_groups(_names(ops)),
            max_ops,
        )

    @property
    def is_torch(self) -> bool:
        return self.frontend is Frontend.TORCH

    @property
    def suits_torch(self) -> bool:
        computed = [each for each in self.formats if each in FLOATS]
        return bool(computed) and (self.groups != (Group.CAST,) or computed != [F32])

    def has(self, op: Op) -> bool:
        return not self.is_torch or op.torch is not None

    def can_say(self, node: Node) -> bool:
        inner = node.attributes.body.nodes if node.attributes.body else ()
        return self.unknown.isdisjoint((node.op, wording_of(node))) and all(map(self.can_say, inner))

    @property
    def compute_formats(self) -> tuple[FloatFormat, ...]:
        return tuple(each for each in self.formats if each in FLOATS) or (F32,)

    @property
    def storage_formats(self) -> tuple[FloatFormat, ...]:
        return () if self.is_torch else tuple(each for each in self.formats if each in STORAGE)

    @property
    def cast_formats(self) -> tuple[FloatFormat, ...]:
        """Types of one width have no cast among them, so f32 joins them in casts and accumulators."""
        formats = self.compute_formats
        return formats if len({each.width for each in formats}) > 1 or F32 in formats else (F32, *formats)

    @property
    def usable_groups(self) -> tuple[Group, ...]:
        can_cast = len(self.cast_formats) > 1 or self.storage_formats
        return tuple(group for group in self.groups if group is not Group.CAST or can_cast)


def _names(given: Iterable[str]) -> list[str]:
    parts = [given] if isinstance(given, str) else given
    return [name.strip() for part in parts for name in part.split(",") if name.strip()]
