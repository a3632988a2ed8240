"""The op table. An op is one row here and one rule in the oracle."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

from .errors import unknown_name


class Group(StrEnum):
    """What `--ops` chooses from."""

    ARITHMETIC = "arithmetic"
    CAST = "cast"
    COMPARE = "compare"
    REDUCE = "reduce"
    MATMUL = "matmul"


class Form(Enum):
    """Ops of one form are typed, built and printed alike."""

    CONSTANT = auto()
    ARITHMETIC = auto()
    CAST = auto()
    COMPARE = auto()
    SELECT = auto()
    REDUCE = auto()
    MATMUL = auto()


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    name: str
    form: Form
    arity: int
    mlir: str
    """The scalar op that does the work, or the named op."""
    rounds: bool = False
    """Whether the exact result can fall between two values of the result type."""
    combiner: "Op | None" = None
    """What a reduction folds its elements with."""
    identity: float = 0.0
    """Where a fold with this op starts. A format without infinity uses its largest value."""
    mirrors: "Op | None" = None
    """The op that this one equals but for signs. Compilers lower the two with the same code."""

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return op_named, (self.name,)

    @property
    def kin(self) -> "Op":
        """The op that stands for this one where bugs are told apart."""
        own = self.combiner or self
        return own.mirrors or own

    @property
    def is_elementwise(self) -> bool:
        return self.form not in (Form.REDUCE, Form.MATMUL)


OPS: dict[str, Op] = {}
_INFINITY = float("inf")


def _row(name: str, form: Form, arity: int, mlir: str, **details: Any) -> Op:
    OPS[name] = Op(name, form, arity, mlir, **details)
    return OPS[name]


CONSTANT = _row("constant", Form.CONSTANT, 0, "arith.constant")
ADDF = _row("addf", Form.ARITHMETIC, 2, "arith.addf", rounds=True)
SUBF = _row("subf", Form.ARITHMETIC, 2, "arith.subf", rounds=True, mirrors=ADDF)
MULF = _row("mulf", Form.ARITHMETIC, 2, "arith.mulf", rounds=True)
DIVF = _row("divf", Form.ARITHMETIC, 2, "arith.divf", rounds=True)
NEGF = _row("negf", Form.ARITHMETIC, 1, "arith.negf")
ABSF = _row("absf", Form.ARITHMETIC, 1, "math.absf")
MAXIMUMF = _row("maximumf", Form.ARITHMETIC, 2, "arith.maximumf", identity=-_INFINITY)
MINIMUMF = _row("minimumf", Form.ARITHMETIC, 2, "arith.minimumf", identity=_INFINITY, mirrors=MAXIMUMF)
MAXNUMF = _row("maxnumf", Form.ARITHMETIC, 2, "arith.maxnumf", identity=-_INFINITY)
MINNUMF = _row("minnumf", Form.ARITHMETIC, 2, "arith.minnumf", identity=_INFINITY, mirrors=MAXNUMF)
EXTF = _row("extf", Form.CAST, 1, "arith.extf")
TRUNCF = _row("truncf", Form.CAST, 1, "arith.truncf", rounds=True)
CMPF = _row("cmpf", Form.COMPARE, 2, "arith.cmpf")
SELECT = _row("select", Form.SELECT, 3, "arith.select")
REDUCE_SUM = _row("reduce_sum", Form.REDUCE, 1, "linalg.reduce", rounds=True, combiner=ADDF)
REDUCE_MAXIMUM = _row("reduce_maximum", Form.REDUCE, 1, "linalg.reduce", combiner=MAXIMUMF)
REDUCE_MINIMUM = _row("reduce_minimum", Form.REDUCE, 1, "linalg.reduce", combiner=MINIMUMF)
REDUCE_MAXNUM = _row("reduce_maxnum", Form.REDUCE, 1, "linalg.reduce", combiner=MAXNUMF)
REDUCE_MINNUM = _row("reduce_minnum", Form.REDUCE, 1, "linalg.reduce", combiner=MINNUMF)
# A third operand, if there is one, is the value that the accumulator starts from.
MATMUL = _row("matmul", Form.MATMUL, 2, "linalg.matmul", rounds=True)

# `o` is false and `u` is true when an operand is NaN.
PREDICATES = (
    *(order + relation for order in "ou" for relation in ("lt", "gt", "le", "ge", "eq", "ne")),
    "ord",
    "uno",
)


def op_named(name: str) -> Op:
    return OPS[name]


def parse_groups(names: Iterable[str]) -> tuple[Group, ...]:
    chosen: set[Group] = set()
    for name in names:
        try:
            chosen.add(Group(name.strip().lower()))
        except ValueError:
            raise unknown_name("op group", name, Group) from None
    return tuple(group for group in Group if group in chosen)
