"""The launch of a kernel in a `hal.executable`, as IREE dumps them. The executable is compiled as it is."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...printers.source import ENTRY_POINT
from ..bindings import ir
from ..functions import operations_in, ops_within, parse
from ..reading import element_of, integer_width, is_complex, line_of
from ..values import NotImportableError
from .plain import Launch, accesses_of, copied, make_plain, printed, tensor_in
from .push_constants import LOAD, SUBSPAN, number_of, offset_of, push_constants

_TARGET = re.compile(r"(hal\.executable\.variant [^(]*target\()<.*?[\"}]>(?=\))")
_NO_TARGET = '<"", "">'
# The second is a kernel that was dumped alone, after it was tiled.
_LOWERED = re.compile(
    r"[ =](vector|gpu|llvm)\.\w|\bhal\.interface\.workgroup\.|^\s*hal\.executable @executable (?s:.*)workgroup_mapping"
)
_MAX_BUFFER_BYTES = 1 << 31


@dataclass(frozen=True)
class Dump:
    name: str
    """Of the kernel."""
    line: int | None
    executable: str
    """Its text, on the lines that it has in its file."""

    @property
    def target(self) -> str:
        match = _TARGET.search(self.executable)
        return match[0].removeprefix(match[1]) if match else _NO_TARGET

    @property
    def is_configured(self) -> bool:
        """Whether it holds choices that are for its own target."""
        return "translation_info" in self.executable

    def for_target(self, target: str) -> "Dump":
        return Dump(self.name, self.line, _TARGET.sub(lambda match: match[1] + target, self.executable))


@dataclass(frozen=True, eq=False)
class _Span:
    """The part of a buffer that holds one tensor."""

    handle: Any
    binding: int
    offset: int
    sizes: Sequence[int]
    """Its dynamic ones."""
    type: Any
    is_read: bool
    is_written: bool

    @property
    def static_type(self) -> str:
        sizes = iter(self.sizes)
        return re.sub(r"\?(?=x)", lambda _: str(next(sizes)), str(self.type), count=len(self.sizes) or 1)

    @property
    def end(self) -> int:
        width = (integer_width(self.type) or element_of(self.type).width) * (1 + is_complex(self.type))
        return (
            self.offset
            + math.prod([*(size for size in self.type.shape if size >= 0), *self.sizes])
            * (8 if width == 1 else width)
            // 8
        )


def dumps_in(module: Any) -> list[Dump]:
    """None if the module launches them itself. A benchmark's own launch reads no results, so that does not count."""
    ops, dumps = ops_within(module.operation), []
    functions = (op for op in operations_in(module.body) if op.name in ("func.func", "util.func"))
    bare = [op for op in functions if not _is_benchmark(op)]
    if not all(any(inner.name == SUBSPAN for inner in ops_within(op)) for op in bare):
        return []
    for op in (*(op for op in ops if op.name == "hal.executable"), *bare):
        text = "\n" * ((line_of(op) or 1) - 1) + (_wrapped(op) if op in bare else op.get_asm(use_local_scope=True))
        exports = [op] if op in bare else [inner for inner in ops_within(op) if inner.name == "hal.executable.export"]
        named = {export.attributes["sym_name"].value: export for export in reversed(exports)}
        dumps += (Dump(name, line_of(export), text) for name, export in reversed(named.items()))
    return dumps


def _is_benchmark(function: Any) -> bool:
    return "iree.reflection" in function.attributes and "iree.benchmark" in function.attributes["iree.reflection"]


def _wrapped(kernel: Any) -> str:
    """Reports often hold a kernel without its executable. This gives it one, with no target yet."""
    ops, name = ops_within(kernel), kernel.attributes["sym_name"]
    layout = next(op for op in ops if op.name == SUBSPAN).attributes["layout"]
    sizes = [f"%w{at}" for at in range(len(_workload_of(kernel)))]
    count = (
        f"count(%device: !hal.device{''.join(f', {size}: index' for size in sizes)}) -> (index, index, index) {{"
        f" %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice({', '.join(sizes)})"
        " hal.return %x, %y, %z : index, index, index }"
    )
    return (
        f"hal.executable @executable {{ hal.executable.variant @variant target({_NO_TARGET}) {{"
        f" hal.executable.export @{name} ordinal(0) layout({layout}) {count}"
        f" builtin.module {{ {kernel.get_asm(use_local_scope=True)} }} }} }}"
    )


def launch_of(dump: Dump, dynamic_size: int) -> Launch:
    """Raises NotImportableError."""
    if _LOWERED.search(dump.executable):
        raise NotImportableError("a kernel from the middle of code generation")
    parsed = parse(dump.executable)
    ops = ops_within(parsed.operation)
    export, original = (
        next((op for op in ops if op.name == kind and op.attributes["sym_name"].value == dump.name), None)
        for kind in ("hal.executable.export", "func.func")
    )
    if not (export and original):
        raise NotImportableError("an executable that holds no source of its kernel")
    module, kernel = copied(original)
    constants = push_constants(kernel, dynamic_size)
    spans = [_span_of(op, constants) for op in ops_within(kernel) if op.name == SUBSPAN]
    _require_apart(spans)
    workload = [int(number_of(value, constants)) for value in _workload_of(kernel)]
    caller = _caller(export, spans, constants, workload)
    loads = {op.result: number_of(op.result, constants) for op in ops_within(kernel) if op.name == LOAD}
    taken, returned = [span for span in spans if span.is_read], [span for span in spans if span.is_written]
    make_plain(kernel, *({span.handle: span.static_type for span in own} for own in (taken, returned)), numbers=loads)
    return Launch(f"{dump.executable}\n{caller}", printed(module))


def _workload_of(kernel: Any) -> list[Any]:
    ordinals = {
        op.attributes["ordinal"].value: op.result for op in ops_within(kernel) if op.name.endswith("workload.ordinal")
    }
    return [ordinals[number] for number in sorted(ordinals)]


def _span_of(subspan: Any, constants: Mapping[int, int]) -> _Span:
    has_offset = offset_of(subspan) is not None
    numbers = [int(number_of(value, constants)) for value in subspan.operands]
    of = ir.Type.parse(tensor_in(subspan.result), subspan.context)
    binding, offset = subspan.attributes["binding"].value, numbers[0] if has_offset else 0
    return _Span(subspan.result, binding, offset, numbers[has_offset:], of, *accesses_of(subspan.result))


def _require_apart(spans: Sequence[_Span]) -> None:
    for first, second in itertools.combinations(spans, 2):
        if first.binding == second.binding and first.offset < second.end and second.offset < first.end:
            raise NotImportableError("a kernel whose tensors overlap in one buffer")
    if max(span.end for span in spans) > _MAX_BUFFER_BYTES:
        raise NotImportableError(f"a buffer of over {_MAX_BUFFER_BYTES >> 30} GiB")


def _caller(export: Any, spans: Sequence[_Span], constants: Mapping[int, int], workload: Sequence[int]) -> str:
    """Each binding is a buffer of bytes, with its tensors at their offsets."""
    layout, lines = str(export.attributes["layout"]), list[str]()

    def made(text: str) -> str:
        lines.append(f"%{len(lines)} = {text}")
        return f"%{len(lines) - 1}"

    def index(number: int) -> str:
        return made(f"arith.constant {number} : index")

    def bytes_in(span: _Span) -> str:
        return f"tensor<{span.end - span.offset}xi8>"

    taken = {span: f"%argument{at}" for at, span in enumerate(span for span in spans if span.is_read)}
    buffers: list[tuple[str, str]] = []
    for binding in range(layout.count("hal.pipeline.binding<")):
        own = [span for span in spans if span.binding == binding]
        of = f"tensor<{max((span.end for span in own), default=1)}xi8>"
        buffer = made(f"flow.tensor.empty : {of}")
        for span in (span for span in own if span.is_read):
            part = made(f"flow.tensor.bitcast {taken[span]} : {span.static_type} -> {bytes_in(span)}")
            buffer = made(
                f"flow.tensor.update {part}, {buffer}[{index(span.offset)}] : {bytes_in(span)} -> {buffer} as {of}"
            )
        buffers.append((buffer, of))
    count = int(next(iter(re.findall(r"constants = (\d+)", layout)), 0))
    pushed = [(made(f"arith.constant {constants.get(at, 0)} : i32"), "i32") for at in range(count)]
    written = sorted({span.binding for span in spans if span.is_written})
    path = "::".join(f"@{op.attributes['sym_name']}" for op in (export.parent.parent, export.parent, export))
    values, types = (", ".join(column) for column in zip(*pushed, *buffers, strict=True))
    ties = ", ".join(buffers[binding][0] for binding in written)
    sizes = ", ".join(map(index, workload))
    lines.append(
        f"%out:{len(written)} = flow.dispatch {path}{f'[{sizes}]' * bool(sizes)}({values}) : ({types}) -> ({ties})"
    )
    results = {}
    for span in (span for span in spans if span.is_written):
        whole, region = (
            f"%out#{written.index(span.binding)}",
            f"{index(span.offset)} for {index(span.end - span.offset)}",
        )
        part = made(f"flow.tensor.slice {whole}[{region}] : {buffers[span.binding][1]} -> {bytes_in(span)}")
        results[made(f"flow.tensor.bitcast {part} : {bytes_in(span)} -> {span.static_type}")] = span.static_type
    arguments, returned = (
        ", ".join(f"{name}: {span.static_type}" for span, name in taken.items()),
        ", ".join(results.values()),
    )
    body = "".join(f"  {line}\n" for line in (*lines, f"return {', '.join(results)} : {returned}"))
    return f"func.func @{ENTRY_POINT}({arguments}) -> ({returned}) {{\n{body}}}\n"
