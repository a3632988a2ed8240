"""Which programs a builder may make."""

from collections.abc import Iterable
from dataclasses import dataclass

from .errors import UserError
from .formats import F32, FLOATS, FloatFormat, parse_formats
from .ops import Group, parse_groups


@dataclass(frozen=True)
class ProgramSpace:
    formats: tuple[FloatFormat, ...] = FLOATS
    groups: tuple[Group, ...] = tuple(Group)
    max_ops: int = 12

    def __post_init__(self) -> None:
        if not self.formats or not self.groups or self.max_ops < 1:
            raise UserError("Programs need at least one type, one op group and one op.")
        if not self.usable_groups:
            raise UserError("A cast needs a type besides f32. Add a type or an op group.")

    @classmethod
    def parse(
        cls, dtypes: Iterable[str] | None = None, ops: Iterable[str] | None = None, max_ops: int = 12
    ) -> "ProgramSpace":
        """Takes names as `--dtypes` and `--ops` do, as a list or separated by commas. None means all."""
        return cls(
            FLOATS if dtypes is None else parse_formats(_names(dtypes)),
            tuple(Group) if ops is None else parse_groups(_names(ops)),
            max_ops,
        )

    @property
    def cast_formats(self) -> tuple[FloatFormat, ...]:
        """Types of one width have no cast among them, so f32 joins them in casts and accumulators."""
        widths = {each.width for each in self.formats}
        return self.formats if len(widths) > 1 or F32 in self.formats else (F32, *self.formats)

    @property
    def usable_groups(self) -> tuple[Group, ...]:
        return tuple(group for group in self.groups if group is not Group.CAST or len(self.cast_formats) > 1)


def _names(given: Iterable[str]) -> list[str]:
    parts = [given] if isinstance(given, str) else given
    return [name.strip() for part in parts for name in part.split(",") if name.strip()]
