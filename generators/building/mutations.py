"""Changes a program a little, or joins two. A mutant is as valid as a built program, and no more work to run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..choices import Choices
from ..formats import FLOATS, FloatFormat
from ..graph.axes import axis_classes
from ..graph.nodes import Spelling, Value
from ..graph.ops import CLAMPF, CONSTANT, Form, Group
from ..graph.program import InvalidProgramError, Program, assemble, mapped, respelled
from ..graph.resizing import with_lengths, work_of
from ..graph.retyping import with_formats
from . import weights
from .builder import add_step
from .draft import MAX_ELEMENTS, Draft
from .kernels import fusion
from .kernels.sizes import room_for, up_to
from .payoffs import foldable
from .space import ProgramSpace

_ATTEMPTS = 8
_MAX_OPS = 24
# In steps of all the ops' loops. A program may grow to this, and beyond it only by a tail.
_SMALL_WORK, _TAIL = 16 * MAX_ELEMENTS, 1.1
# A small program's dynamic size, for that count.
_USUAL_DYNAMIC_SIZE = 32


Mutations = Mapping[Callable[[Draft, Program, Program], Program | None], int]
"""With their weights."""


def mutant(
    choices: Choices,
    space: ProgramSpace,
    parent: Program,
    others: Sequence[Program] = (),
    mutations: Mutations | None = None,
) -> Program | None:
    """None if no change was found that fits. One of the `others` may be joined to it."""
    for _ in range(_ATTEMPTS):
        draft, partner = Draft(choices, space), choices.one_of(others or [parent])
        own = draft.take(parent)
        try:
            changed = choices.weighted(mutations or _MUTATIONS)(draft, own, partner)
        except InvalidProgramError:
            continue
        most = max(_MAX_OPS, len(parent.op_names))
        if changed and changed != own and 0 < len(changed.op_names) <= most and _can_say(space, changed):
            room = max(_SMALL_WORK, _TAIL * _work(parent, space))
            if _work(changed, space) <= room and set(changed.inputs).isdisjoint(changed.results):
                return changed
    return None


def belongs_to(space: ProgramSpace, program: Program) -> bool:
    """Whether it keeps to the types that the user asked for, and to the language."""
    elements = {value.element for node in program.all_nodes for value in (*node.operands, node.result)}
    formats = {element for element in elements if isinstance(element, FloatFormat)}
    return formats <= {*space.formats, *space.cast_formats} and _can_say(space, program)


def _can_say(space: ProgramSpace, program: Program) -> bool:
    return all(map(space.can_say, program.nodes)) and space.language.can_print(program)


def _work(program: Program, space: ProgramSpace) -> int:
    return work_of(
        program, {each: room_for(each) if space.is_kernel else _USUAL_DYNAMIC_SIZE for each in program.symbols}
    )


def _floats(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.element in FLOATS]


def _retype(draft: Draft, program: Program, _partner: Program) -> Program | None:
    if not (floats := _floats(program.values)):
        return None
    changed = with_formats(program, {draft.choices.one_of(floats).element: draft.format()})
    return assemble(changed.nodes, changed.results)


def _resize(draft: Draft, program: Program, _partner: Program) -> Program | None:
    classes = axis_classes(program.inputs, program.nodes)
    axes = {axis: dim for value in program.inputs for axis, dim in zip(classes[value], value.shape, strict=True)}
    if not (static := [(axis, dim) for axis, dim in axes.items() if isinstance(dim, int)]):
        return None
    axis, size = draft.choices.one_of(static)
    aligned, symbol = 1 << size.bit_length() - 1, f"m{len(program.symbols)}"
    dynamic = up_to(symbol, size) if draft.space.is_kernel else symbol
    length = draft.choices.one_of((1, size - 1, size + 1, size // 2, size * 2, aligned, dynamic))
    return with_lengths(program, {axis: length})


def _respell(draft: Draft, program: Program, _partner: Program) -> Program:
    spelling, chosen = draft.choices.one_of(list(Spelling)), draft.choices.one_of([None, *program.nodes])
    # The nodes of one loop are spelled alike.
    identity = chosen and chosen.loop_identity
    nodes = (respelled(node, spelling) if identity in (None, node.loop_identity) else node for node in program.nodes)
    return replace(program, nodes=tuple(nodes))


def _swap_op(draft: Draft, program: Program, _partner: Program) -> Program:
    node = draft.choices.one_of(program.nodes)
    tables = {Group.ARITHMETIC: weights.ARITHMETIC, Group.MATH: weights.MATH, Group.REDUCE: weights.REDUCTIONS}
    offered = (op for group, table in tables.items() if group in draft.space.groups for op in table)
    # The bounds of a clamp must be in order, and a cast needs its own types.
    alike = [op for op in offered if (op.form, op.arity) == (node.op.form, node.op.arity) and op is not CLAMPF]
    op = draft.choices.one_of(alike) if alike and node.op.form in (Form.ARITHMETIC, Form.REDUCE) else node.op
    return replace(program, nodes=tuple(replace(each, op=op) if each is node else each for each in program.nodes))


def _cut(draft: Draft, program: Program, _partner: Program) -> Program | None:
    """An op goes, so that its neighbours fuse with others."""
    gone = draft.choices.one_of([node for node in program.nodes if node.op is not CONSTANT])
    if not isinstance(gone.result.element, FloatFormat):
        return None
    draft.nodes.remove(gone)
    return draft.finish() if draft.op_count else None


def _freeze(draft: Draft, program: Program, _partner: Program) -> Program | None:
    """An op's inputs become weights, so that the compiler computes it ahead of time."""
    static = [value for value in _floats(program.inputs) if value.type.rank and not value.type.symbols]
    frozen, draft.nodes = [value for value in draft.choices.one_of(program.nodes).operands if value in static], []
    for value in frozen if len(frozen) < len(program.inputs) else ():
        program, draft.nodes = _feeding(draft, program, value, draft.weights(value.type)), []
    # The host computes them, under its own contract. For one elementwise rounding, all contracts agree.
    rounding = [node for node in foldable(program) if node.op.rounds]
    return program if len(rounding) <= 1 and all(node.op.is_elementwise for node in rounding) else None


def _add_consumer(draft: Draft, program: Program, _partner: Program) -> Program | None:
    if not draft.space.is_kernel:
        add_step(draft)
    elif results := [value for value in _floats(program.results) if value.type.rank]:
        fusion.epilogue(draft, draft.choices.one_of(results), fusion.wide_format(draft))
    return draft.finish()


def _add_producer(draft: Draft, program: Program, _partner: Program) -> Program | None:
    if not (inputs := [value for value in _floats(program.inputs) if value.type.rank]):
        return None
    fed, draft.nodes = draft.choices.one_of(inputs), []
    return _feeding(draft, program, fed, fusion.prologue(draft, fed.type))


def _splice(draft: Draft, program: Program, partner: Program) -> Program | None:
    """A result of the program becomes an input of its partner, which takes on its sizes."""
    pairs = [
        (result, position)
        for result in _floats(program.results)
        for position, fed in enumerate(partner.inputs)
        if fed.element in FLOATS and fed.type.rank == result.type.rank > 0
    ]
    if not pairs:
        return None
    result, position = draft.choices.one_of(pairs)
    axes = axis_classes(partner.inputs, partner.nodes)[partner.inputs[position]]
    partner = draft.take(with_lengths(partner, dict(zip(axes, result.shape, strict=True))))
    fed, draft.nodes = partner.inputs[position], list(program.nodes)
    return _feeding(draft, partner, fed, draft.converted(result, fed.format))


def _feeding(draft: Draft, program: Program, fed: Value, source: Value) -> Program:
    """The draft's nodes, and then the program with `source` in place of one input."""
    nodes = [mapped(node, lambda value: source if value == fed else value) for node in program.nodes]
    return assemble([*draft.nodes, *nodes], program.results)


RETYPE_OR_RESIZE: Mutations = {_retype: 4, _resize: 4}
_MUTATIONS: Mutations = {
    **RETYPE_OR_RESIZE,
    _respell: 2,
    _swap_op: 2,
    _cut: 1,
    _freeze: 3,
    _add_consumer: 3,
    _add_producer: 2,
    _splice: 3,
}
