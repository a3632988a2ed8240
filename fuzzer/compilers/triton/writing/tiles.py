"""The lines of one kernel, and the tiles that they work on. A tile has rows, columns, both or neither."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .....generators.graph.nodes import Dim, Shape
from .....generators.printers.listing import product
from .....generators.printers.source import Origin

ROW, COLUMN = 0, 1
TILE_SIZES = {
    "TILE_M": (32, 16, 64, 128, 256),
    "TILE_N": (64, 16, 32, 128, 256),
    "TILE_K": (32, 64, 128),
    "ROWS": (4, 1, 2, 8, 16),
    "COLUMNS": (256, 64, 128, 512, 1024),
}
"""What a campaign varies. The first of each is the default, and `TILE` is for kernels with `tl.dot`."""
LEAST_DOT = 16


@dataclass(frozen=True)
class Variable:
    """A position along an axis, or what a loop carries."""

    name: str
    axis: int | None = None
    """Of the tile, or None for a scalar."""
    block: str = ""
    mask: str = ""
    """Empty if it never passes the end."""


@dataclass(frozen=True)
class Term:
    text: str
    variables: frozenset[Variable] = frozenset()
    is_zero_in_tails: bool = False

    def formatted(self, template: str, *others: "Term") -> "Term":
        terms = (self, *others)
        return Term(template.format(*(term.text for term in terms)), variables_of(terms))


Index = tuple[Term, ...]
ZERO = Term("0")


@dataclass(frozen=True)
class Block:
    """The size of a tile along one axis."""

    name: str
    has_tail: bool


@dataclass(eq=False)
class _Scope:
    defines: set[Variable] = field(default_factory=set)
    lines: list[tuple[str, Origin | None]] = field(default_factory=list)
    terms: dict[Hashable, Term] = field(default_factory=dict)


def term_of(variable: Variable) -> Term:
    return Term(variable.name, frozenset([variable]))


def variables_of(terms: Iterable[Term]) -> frozenset[Variable]:
    return frozenset().union(*(term.variables for term in terms))


def along_tile(variables: Iterable[Variable]) -> dict[int, Variable]:
    return {variable.axis: variable for variable in variables if variable.axis is not None}


def static_length(shape: Shape) -> int | None:
    return int(length) if (length := product(shape)).isdigit() else None


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def split(flat: Term, shape: Shape) -> Index:
    """The index of the element that has this place in row-major order."""

    def along(axis: int) -> Term:
        stride, size = product(shape[axis + 1 :]), product(shape[axis : axis + 1])
        divided = "{0}" if stride == "1" else f"{{0}} // {f'({stride})' if ' ' in stride else stride}"
        return flat.formatted(f"({divided}{f' % {size}' * (axis > 0)})") if len(shape) > 1 else flat

    return tuple(map(along, range(len(shape))))


def shape_of(variables: Iterable[Variable]) -> str:
    axes = along_tile(variables)
    columns = axes[COLUMN].block if COLUMN in axes else "1"
    return f"({axes[ROW].block}, {columns})" if ROW in axes else f"({columns},)" if axes else "()"


def mask_of(variables: Iterable[Variable]) -> str:
    axes = along_tile(variables)
    # Early releases do not give a mask the rank of its pointers.
    ranks = {ROW: "", COLUMN: "[None, :]" * (ROW in axes)}
    return " & ".join(variable.mask + ranks[axis] for axis, variable in sorted(axes.items()) if variable.mask)


class Tiles:
    """Each line goes to the outermost scope that has its variables, so what a loop does not change comes before it."""

    def __init__(self) -> None:
        self.origin: Origin | None = None
        """Of the lines that are written next."""
        self.constants: dict[str, str] = {}
        """Each `tl.constexpr` parameter, with what the host gives for it."""
        self._scopes, self._numbers = [_Scope()], itertools.count()

    @property
    def lines(self) -> list[tuple[str, Origin | None]]:
        return self._scopes[0].lines

    def new_name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def write(self, line: str) -> None:
        self._scopes[-1].lines.append((line, self.origin))

    def fresh(self, text: str, stem: str = "v") -> str:
        """A name of the innermost scope, which may be assigned again."""
        self.write(f"{(name := self.new_name(stem))} = {text}")
        return name

    def named(self, term: Term) -> Term:
        return self.once(term.text, term.variables, lambda: replace(term, text=self.fresh(term.text)))

    def once(self, key: Hashable, variables: frozenset[Variable], make: Callable[[], Term]) -> Term:
        scopes = self._scopes
        depth = max((at for at, scope in enumerate(scopes) if not scope.defines.isdisjoint(variables)), default=0)
        if key not in scopes[depth].terms:
            self._scopes = scopes[: depth + 1]
            scopes[depth].terms[key] = make()
            self._scopes = scopes
        return scopes[depth].terms[key]

    @contextmanager
    def scope(self, heading: str) -> Iterator[None]:
        self._scopes.append(inner := _Scope())
        origin = self.origin
        yield
        self._scopes.pop()
        self._scopes[-1].lines += [(f"{heading}:", origin), *((f"    {line}", own) for line, own in inner.lines)]

    def defined(self, variable: Variable) -> Term:
        self._scopes[-1].defines.add(variable)
        return term_of(variable)

    def block(self, shape: Shape, option: str, least: int = 1, factor: int = 1) -> Block:
        """As large as the option says, but no larger than it takes to cover the axis."""
        length, wanted = static_length(shape), f"{option} * {factor}" if factor > 1 else option
        cap = max(power_of_two(length), least) if length else None
        self.constants[name := self.new_name("BLOCK")] = f"min({wanted}, {cap})" if cap else wanted
        return Block(name, not (length and cap) or length % min(cap, max(TILE_SIZES[option]) * factor) > 0)

    def positions(self, start: str, block: Block, length: str, axis: int) -> Term:
        steps = f"{start} + tl.arange(0, {block.name})".removeprefix("0 + ")
        name = self.fresh(f"({steps})[:, None]" if axis == ROW else steps, "i")
        mask = self.fresh(f"{name} < {length}", "mask") if block.has_tail else ""
        return self.defined(Variable(name, axis, block.name, mask))

    def whole(self, length: int, axis: int, least: int = 1) -> Term:
        """Every position along an axis, in one tile."""
        size = max(power_of_two(length), least)
        block = Block(str(size), size > length)
        return self.once((length, size, axis), frozenset(), lambda: self.positions("0", block, str(length), axis))

    @contextmanager
    def sweep(self, shape: Shape, block: Block, axes: Sequence[int]) -> Iterator[Index]:
        """A loop over tiles. It gives their positions along each of `axes`."""
        start, length = self.new_name("start"), product(shape)
        with self.scope(f"for {start} in range(0, {length}, {block.name})"):
            yield tuple(self.positions(start, block, length, axis) for axis in axes)

    @contextmanager
    def counting(self, count: Dim, function: str = "range") -> Iterator[Term]:
        name = self.new_name("step")
        with self.scope(f"for {name} in {function}({count})"):
            yield self.defined(Variable(name))

    def filled(self, term: Term, variables: Iterable[Variable]) -> Term:
        """With the whole shape of that tile."""
        own, wanted = along_tile(term.variables), along_tile(variables)
        if own == wanted:
            return term
        widened = "{0}[None, :]" if COLUMN in own else "{0}"
        text = f"tl.broadcast_to({widened.format(term.text)}, {shape_of(wanted.values())})"
        return self.named(Term(text, term.variables.union(wanted.values())))
