"""How Triton spells types, constants and elementwise ops."""

from .....generators.formats import (
    BF16,
    BOOL,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    F16,
    F32,
    FP8,
    I4,
    I8,
    STORAGE,
    ElementType,
    IntType,
)
from .....generators.graph import ops
from .....generators.graph.nodes import Node, Spelling
from .....generators.graph.ops import Form, Op
from .....generators.printers.torch_module import number_of

_TYPES: dict[ElementType, str] = {
    F32: "float32",
    F16: "float16",
    BF16: "bfloat16",
    F8E4M3FN: "float8e4nv",
    F8E5M2: "float8e5",
    F8E4M3FNUZ: "float8e4b8",
    F8E5M2FNUZ: "float8e5b16",
    BOOL: "int1",
    I4: "int8",
    **dict.fromkeys(STORAGE, "uint8"),
}
_IN_ANY_TYPE = {
    ops.ADDF: "{0} + {1}",
    ops.SUBF: "{0} - {1}",
    ops.MULF: "{0} * {1}",
    ops.NEGF: "-{0}",
    ops.ABSF: "tl.abs({0})",
    ops.FMA: "tl.fma({0}, {1}, {2})",
    ops.SELECT: "tl.where({0}, {1}, {2})",
    ops.ADDI: "{0} + {1}",
    ops.SUBI: "{0} - {1}",
    ops.ISNAN: "{0} != {0}",
    ops.ISINF: 'tl.abs({0}) == float("inf")',
    ops.ISFINITE: 'tl.abs({0}) < float("inf")',
}
# Some releases promote the narrow operands of these to f32.
_PROMOTING = {
    ops.DIVF: "({0} / {1})",
    ops.MAXIMUMF: "tl.maximum({0}, {1}, propagate_nan=tl.PropagateNan.ALL)",
    ops.MINIMUMF: "tl.minimum({0}, {1}, propagate_nan=tl.PropagateNan.ALL)",
    ops.MAXNUMF: "tl.maximum({0}, {1})",
    ops.MINNUMF: "tl.minimum({0}, {1})",
    ops.CLAMPF: "tl.clamp({0}, {1}, {2})",
}
# These take only f32. An op that is in both tables comes from `libdevice` where it is spelled generically.
_BUILT_IN = {
    op: op.name
    for op in (
        ops.EXP,
        ops.EXP2,
        ops.LOG,
        ops.LOG2,
        ops.SIN,
        ops.COS,
        ops.SQRT,
        ops.RSQRT,
        ops.ERF,
        ops.FLOOR,
        ops.CEIL,
    )
}
_LIBDEVICE = {
    **{op: op.name for op in (*_BUILT_IN, ops.EXPM1, ops.LOG10, ops.LOG1P, ops.TAN, ops.ASIN, ops.ACOS, ops.ATAN)},
    **{op: op.name for op in (ops.SINH, ops.COSH, ops.TANH, ops.ASINH, ops.ACOSH, ops.ATANH, ops.ERFC, ops.ATAN2)},
    ops.POWF: "pow",
    ops.REMF: "fmod",
    ops.COPYSIGN: "copysign",
    ops.TRUNC: "trunc",
    ops.ROUNDEVEN: "nearbyint",
}
_ORDERED = {
    "lt": "{0} < {1}",
    "gt": "{0} > {1}",
    "le": "{0} <= {1}",
    "ge": "{0} >= {1}",
    "eq": "{0} == {1}",
    "ne": "({0} < {1}) | ({0} > {1})",
}
_OPPOSITES = {"lt": "ge", "gt": "le", "le": "gt", "ge": "lt", "eq": "ne"}
_PREDICATES = {
    **{f"o{relation}": text for relation, text in _ORDERED.items()},
    **{f"u{relation}": f"~({_ORDERED[opposite]})" for relation, opposite in _OPPOSITES.items()},
    "une": "{0} != {1}",
    "ord": "({0} == {0}) & ({1} == {1})",
    "uno": "({0} != {0}) | ({1} != {1})",
}
ELEMENTWISE = frozenset(
    (*_IN_ANY_TYPE, *_PROMOTING, *_LIBDEVICE, ops.CMPF, *(op for op in ops.OPS.values() if op.form is Form.CAST))
)


def type_of(element: ElementType) -> str:
    return f"tl.{_TYPES.get(element) or f'int{element.width}'}"


def converted(text: str, source: ElementType, target: ElementType) -> str:
    """`text` is a name or a call."""
    if source is target:
        return text
    # Triton has no cast from one fp8 type to another.
    return f"{text}{'.to(tl.float32)' * (source in FP8 and target in FP8)}.to({type_of(target)})"


def constant(element: ElementType, bits: int) -> str:
    if element in FP8:
        return f"tl.full((), {int(I8.number(bits))}, tl.int8).to({type_of(element)}, bitcast=True)"
    number = int(element.number(bits)) if isinstance(element, IntType) or element is BOOL else number_of(element, bits)
    return f"tl.full((), {number}, {type_of(element)})"


def arithmetic(op: Op, element: ElementType) -> str:
    """A template over its operands."""
    return _IN_ANY_TYPE.get(op) or _PROMOTING[op] + f".to({type_of(element)})" * (element is not F32)


def template_of(node: Node) -> str:
    op, source, result = node.op, node.operands[-1].element, node.result.element
    is_generic = node.spelling is Spelling.GENERIC
    if op.form is Form.CAST:
        return _cast(op, source, result)
    if op is ops.CMPF:
        operands = [converted(f"{{{at}}}", source, F32 if source in FP8 else source) for at in range(2)]
        return _PREDICATES[node.attributes.predicate or ""].format(*operands)
    if op is ops.DIVF and is_generic:
        function = "tl.div_rn"
    elif op in _LIBDEVICE:
        function = f"tl.{_BUILT_IN[op]}" if op in _BUILT_IN and not is_generic else f"libdevice.{_LIBDEVICE[op]}"
    else:
        return arithmetic(op, source)
    wide = ", ".join(converted(f"{{{at}}}", source, F32) for at in range(len(node.operands)))
    return converted(f"{function}({wide})", F32, result)


def _cast(op: Op, source: ElementType, result: ElementType) -> str:
    match op:
        case ops.BITCAST:
            return f"{{0}}.to({type_of(result)}, bitcast=True)"
        case ops.TRUNCF_TOWARD_ZERO:
            return f'{{0}}.to({type_of(result)}, fp_downcast_rounding="rtz")'
        case ops.FPTOUI:
            return f"{{0}}.to(tl.uint{result.width}).to({type_of(result)}, bitcast=True)"
        case ops.UITOFP | ops.EXTUI:
            unsigned = "({0} & 15)" if source is I4 else f"{{0}}.to(tl.uint{source.width}, bitcast=True)"
            return f"{unsigned}.to({type_of(result)})"
        case _:
            return converted("{0}", source, result)
