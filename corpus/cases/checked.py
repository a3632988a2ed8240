"""What `check` says of a user's program on one target."""

from dataclasses import dataclass

from ...oracles.expectation import Coverage
from ...oracles.headroom import Headroom
from .outcomes import Execution, Outcome
from .witness import Witness


@dataclass(frozen=True)
class Note:
    line: int | None
    """Of the user's file, from 1."""
    text: str


@dataclass(frozen=True)
class Steps:
    """Of the copy that returns the program's intermediate values too."""

    values: int
    coverage: Coverage


@dataclass(frozen=True, eq=False)
class CheckedDispatch:
    name: str
    line: int | None
    outcome: Outcome
    remark: str = ""
    """Why it failed, or was not judged."""
    witness: Witness | None = None
    overflow: Note | None = None
    """Where it makes a NaN or an infinity from finite values, as the program says."""
    headroom: tuple[Headroom, ...] = ()
    is_departure: bool = False
    """Whether it is wrong only by a rounding that the compiler drops. `remark` says which."""
    is_cut: bool = False
    """Whether it is an op that fails before dispatches are formed."""
    layer: str = ""
    """The module of a torch model that it belongs to, or else where its line came from."""
    title: str = ""
    finding_id: int | None = None


@dataclass(frozen=True, eq=False)
class Checked:
    target: str
    outcome: Outcome
    execution: Execution
    coverage: Coverage
    """Of the program's own results."""
    log: str
    witness: Witness | None
    notes: tuple[Note, ...]
    steps: Steps | None = None
    compared_with: str = ""
    """The target whose results it differs from, if no oracle backs the mismatch."""
    title: str = ""
    finding_id: int | None = None
    dispatches: tuple[CheckedDispatch, ...] = ()
