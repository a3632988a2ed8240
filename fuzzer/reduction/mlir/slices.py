"""Cuts some ops of a block out into a function of their own."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ....generators.importing.bindings import ir
from ....generators.importing.exposure import is_scaffolding, is_tensor
from ....generators.importing.functions import FUNCTIONS, nested_in, operations_in, symbols_of
from ....generators.importing.reading import line_of
from ....generators.printers.source import ENTRY_POINT

_SYMBOL = re.compile(r'@([\w$.-]+)|@"([^"]+)"')
_WITH_BLOCKS_OF_TENSORS = ("scf.", "torch.prim.", "flow.dispatch.region", "stablehlo.while")
# Leaving out one part of a large block costs nearly a whole compile, and gains little.
_FEW_OPS = 48


@dataclass(frozen=True, eq=False)
class Slice:
    text: str
    function: str
    arguments: Sequence[Any]
    """The values that it takes, of the module that it was cut from."""


class Body:
    """A block of a function or of a loop. Its ops are named by their positions."""

    def __init__(self, module: Any, function: Any, block: Any) -> None:
        self._module, self.function, self.block = module, function, block
        *self.ops, self._end = operations_in(block)
        self.working = [at for at, op in enumerate(self.ops) if not is_scaffolding(op)]
        self._makers = {value: at for at, op in enumerate(self.ops) for value in op.results}
        self._needs: dict[int, list[Any]] = {}

    def at_line(self, line: int) -> int | None:
        """The working op that holds the line."""
        if not self.ops or not (line_of(self.ops[0]) or 0) <= line < (line_of(self._end) or 0):
            return None
        at = max(at for at, op in enumerate(self.ops) if (line_of(op) or 0) <= line)
        return at if at in self.working else next(iter(self._neighbours[1].get(at, ())), None)

    def neighbourhoods(self, seed: int) -> Iterator[set[int]]:
        """Ever more of what feeds the op and what it feeds, since those are what it is fused with."""
        before, after = self._neighbours
        yield (kept := {seed})
        yield kept | before[seed]
        yield kept | after[seed]
        radius, frontier = 0, kept
        while frontier and len(kept) < len(self.working) / 2:
            frontier = {each for at in frontier for each in before[at] | after[at]} - kept
            kept, radius = kept | frontier, radius + 1
            if radius.bit_count() == 1 or not frontier:
                yield kept

    def parts(self) -> Iterator[set[int]]:
        """Halves and then smaller parts. They overlap, so that neighbours are not always parted."""
        working = self.working
        yield set(working)
        size = len(working)
        while size > 1:
            size = (size + 1) // 2
            starts = [*range(0, len(working), size), *range(size // 2, len(working) - size + 1, size)]
            yield from (set(working[start : start + size]) for start in starts)
            if len(working) <= _FEW_OPS or size * 8 >= len(working):
                yield from (set(working) - set(working[s : s + size]) for s in range(0, len(working), size))

    def sliced(self, kept: Collection[int], only_last: bool) -> Slice | None:
        """What it reads becomes an argument. It returns what others read, or with `only_last` what nothing reads."""
        positions = sorted(self._with_scaffolding(kept))
        inside = {value for at in positions for value in self.ops[at].results}
        read = [value for at in positions for value in self._needed_by(at)]
        outside = list(dict.fromkeys(value for value in read if value not in inside))
        # A loop's body reads constants of the function around it.
        borrowed = [each.owner.operation for each in outside if _is_constant(each)]
        arguments = [each for each in outside if not _is_constant(each)]
        used, chosen, ends = set(read), set(kept), set(self._end.operands)

        def is_returned(at: int, value: Any) -> bool:
            if value not in used:
                return only_last or len(self.ops[at].results) == 1 or next(iter(value.uses), None) is not None
            return not only_last and (value in ends or not self._neighbours[1][at] <= chosen)

        results = [v for at in sorted(kept) for v in self.ops[at].results if is_tensor(v.type) and is_returned(at, v)]
        return (
            self._module_of([*borrowed, *(self.ops[at] for at in positions)], arguments, results) if results else None
        )

    @cached_property
    def _neighbours(self) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
        """For each op, the working ops that it reads, and those that read it."""
        before, after, working = defaultdict(set), defaultdict(set), set(self.working)
        for at in range(len(self.ops)):
            for maker in (self._makers[each] for each in self._needed_by(at) if each in self._makers):
                before[at] |= {maker} if maker in working else before[maker]
                if maker not in working and at in working:
                    after[maker].add(at)
            for each in before[at] if at in working else ():
                after[each].add(at)
        return before, after

    def _needed_by(self, at: int) -> list[Any]:
        """Its operands, and what its regions read from outside."""
        if at not in self._needs:
            inner = list(nested_in(self.ops[at]))
            blocks = (block for op in inner for region in op.regions for block in region.blocks)
            own = {*(each for op in inner for each in op.results), *(each for b in blocks for each in b.arguments)}
            self._needs[at] = [each for op in inner for each in op.operands if each not in own]
        return self._needs[at]

    def _with_scaffolding(self, kept: Collection[int]) -> set[int]:
        positions, waiting = set(kept), list(kept)
        while waiting:
            makers = {self._makers[each] for each in self._needed_by(waiting.pop()) if each in self._makers}
            more = {at for at in makers - positions if is_scaffolding(self.ops[at])}
            positions |= more
            waiting += more
        return positions

    def _module_of(self, ops: Sequence[Any], arguments: Sequence[Any], results: Sequence[Any]) -> Slice:
        with self._module.context, ir.Location.unknown():
            module, types = ir.Module.create(), [each.type for each in arguments]
            signature = ir.TypeAttr.get(ir.FunctionType.get(types, [each.type for each in results]))
            attributes = {"sym_name": ir.StringAttr.get(ENTRY_POINT), "function_type": signature}
            function = ir.Operation.create(self.function.name, attributes=attributes, regions=1).operation
            module.body.append(function)
            block = function.regions[0].blocks.append(*types)
            copies = dict(zip(arguments, block.arguments, strict=True))
            for op in ops:
                copy = op.clone(ir.InsertionPoint(block)).operation
                for inner in nested_in(copy):
                    for position, operand in enumerate(list(inner.operands)):
                        if operand in copies:
                            inner.operands[position] = copies[operand]
                copies.update(zip(op.results, copy.results, strict=True))
            returned = [copies[each] for each in results]
            ir.Operation.create(FUNCTIONS[self.function.name], operands=returned, ip=ir.InsertionPoint(block))
            name = self._add_symbols(module, function)
        return Slice(module.operation.get_asm(assume_verified=False), name, arguments)

    def _add_symbols(self, module: Any, function: Any) -> str:
        """Copies the functions and globals that it names. Returns a name for it that none of them has."""
        symbols, copied, waiting = symbols_of(self._module), set(), operations_in(function.regions[0].blocks[0])
        while waiting:
            text = waiting.pop().get_asm(large_elements_limit=8, use_local_scope=True, assume_verified=True)
            for name in {a or b for a, b in _SYMBOL.findall(text)} & symbols.keys() - copied:
                copied.add(name)
                waiting.append(copy := symbols[name].clone(ir.InsertionPoint.at_block_begin(module.body)).operation)
                copy.attributes["sym_visibility"] = ir.StringAttr.get("private")
        name = ENTRY_POINT + "_" * max((len(each) for each in copied), default=0) * (ENTRY_POINT in copied)
        function.attributes["sym_name"] = ir.StringAttr.get(name)
        return name


def _is_constant(value: Any) -> bool:
    op = value.owner.operation if isinstance(value, ir.OpResult) else None
    return op is not None and not op.operands and not op.regions and is_scaffolding(op)


def bodies_of(module: Any) -> list[Body]:
    """Those of loops come after the function that holds them."""
    bodies = []
    for function in (each for each in operations_in(module.body) if each.name in FUNCTIONS):
        holders = [function]
        while holders:
            for block in (block for region in holders.pop().regions for block in region.blocks):
                bodies.append(Body(module, function, block))
                holders += (each for each in bodies[-1].ops if each.name.startswith(_WITH_BLOCKS_OF_TENSORS))
    return [each for each in bodies if each.working]
