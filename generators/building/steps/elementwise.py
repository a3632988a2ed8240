"""The groups `arithmetic`, `cast` and `compare`."""

from ...formats import BF16, F8E8M0FNU, F32, FloatFormat
from ...graph import ops
from ...graph.nodes import Shape, TensorType, Value
from ...graph.typing_rules import ROUNDED_TOWARD_ZERO
from .. import weights
from ..draft import Draft


def arithmetic(draft: Draft) -> None:
    op = draft.op(weights.ARITHMETIC)
    source = draft.source()
    operands = [source, *(draft.partner(source.type) for _ in range(op.arity - 1))]
    draft.apply(op, *(operands[::-1] if draft.choices.percent(35) else operands))


def cast(draft: Draft) -> None:
    formats, stored = draft.space.cast_formats, draft.space.storage_formats
    if stored and (len(formats) == 1 or draft.choices.percent(10)):
        _storage_cast(draft, draft.format(stored))
        return
    source = draft.source(formats)
    target = draft.format([each for each in formats if each.width != source.element.width])
    has_modes = draft.space.has(ops.TRUNCF_TOWARD_ZERO) and source.element is F32 and target in ROUNDED_TOWARD_ZERO
    if has_modes and draft.choices.percent(35):
        draft.converted_by(ops.TRUNCF_TOWARD_ZERO, source, target)
    else:
        draft.cast(source, target)


def _storage_cast(draft: Draft, stored: FloatFormat) -> None:
    choices = draft.choices
    if stored is not F8E8M0FNU:
        wide_formats = [candidate for candidate in draft.space.cast_formats if candidate.width > 8]
        source = _packable(draft, wide_formats)
        narrow = draft.input(source.type.with_element(stored)) if choices.percent(30) else draft.cast(source, stored)
        draft.cast(narrow, draft.format(wide_formats))
        return
    source = _packable(draft, [each for each in draft.space.cast_formats if each in (F32, BF16)] or [F32])
    # One scale for each block, which is the last axis.
    scale = draft.input(TensorType(source.shape[:-1], stored))
    scale = draft.broadcast(scale, source.shape, *range(source.type.rank)[-1:])
    narrow_formats = [each for each in draft.space.formats if each.width <= 8 and each is not stored]
    if not narrow_formats or choices.percent(30):
        draft.cast(scale, source.element)
        return
    blocks = source.type.with_element(draft.format(narrow_formats))
    narrow = draft.add(ops.SCALING_TRUNCF, [source, scale], blocks) if choices.percent(50) else draft.input(blocks)
    draft.add(ops.SCALING_EXTF, [narrow, scale], source.type)


def _packable(draft: Draft, formats: list[FloatFormat]) -> Value:
    """A type that is narrower than a byte needs rows of whole bytes."""

    def fits(shape: Shape) -> bool:
        return bool(shape) and isinstance(shape[-1], int) and shape[-1] % 4 == 0

    return draft.source_where(fits, lambda: (draft.dim(64), draft.choices.one_of((32, 4, 8, 64))), formats)


def compare(draft: Draft) -> None:
    if draft.choices.percent(30):
        # The largest value of a narrower type is what quantisation clamps to.
        narrow = (each.largest for each in draft.space.compute_formats if each is not F32)
        high = draft.choices.one_of([1.0, 6.0, *narrow])
        clamp(draft, draft.source(), draft.choices.one_of([0.0, -high]), high)
        return
    left = draft.source()
    right = draft.partner(left.type)
    condition = draft.compare(draft.choices.one_of(ops.PREDICATES), left, right)
    if not draft.choices.percent(90):
        return
    if draft.choices.percent(50):
        chosen = left.type.with_element(draft.format())
        branches = [draft.partner(chosen), draft.partner(chosen)]
    else:
        # Compilers turn this form into a minimum or maximum, whose NaNs and zeros differ.
        branches = [right, left] if draft.choices.percent(50) else [left, right]
    draft.select(condition, *branches)


def clamp(draft: Draft, value: Value, low: float, high: float, drops_nan: bool = False) -> Value:
    styles = [(ops.MAXIMUMF, ops.MINIMUMF), (ops.MAXNUMF, ops.MINNUMF), (ops.SELECT,) * 2]
    style = draft.choices.one_of(styles[drops_nan:])
    for op, number, beyond in zip(style, (low, high), ("ult" if drops_nan else "olt", "ogt"), strict=True):
        bound = draft.constant(value.type, number)
        operands = [draft.compare(beyond, value, bound), bound, value] if op is ops.SELECT else [value, bound]
        value = draft.add(op, operands, value.type)
    return value
