"""The kinds of miscompile of plants.py, as rewrites of the kernels that Triton is given."""

import re

from plants import GENERAL, Mix, Rewrite, swap

_A, _B = r"(?P<a>(?:v|total)\d+)", r"(?P<b>v\d+)"
_CALLED = r"(?:tl|libdevice)\.{}\((?P<a>[\w.]+(?:\(tl\.float32\))?)\)"
_SUM, _DIFFERENCE, _PRODUCT = (rf"(?<== ){_A} {sign} {_B}$" for sign in (r"\+", "-", r"\*"))
_FP8 = r"float8\w+"


def lower(pattern: str, wrong: str, right: str = "", types: str = "") -> Rewrite:
    """Calls a function of the pattern's groups in its place. It gives `right` unless `a` has one of these types."""

    def rewrite(text: str) -> str:
        names = ", ".join(f"{name}: tl.constexpr" if name == "to" else name for name in re.compile(pattern).groupindex)
        changed = re.sub(pattern, lambda found: f"planted({', '.join(found.groupdict().values())})", text, flags=re.M)
        holds = " or ".join(f"a.dtype == tl.{name}" for name in types.split()) or "True"
        body = f"    if {holds}:\n        return {wrong}\n    else:\n        return {right or wrong}\n"
        return text if changed == text else f"{changed}\n\n@triton.jit\ndef planted({names}):\n{body}"

    return rewrite


def _with_bits(value: str, change: str) -> str:
    return f"(({value}).to(tl.int32, bitcast=True) {change}).to(tl.float32, bitcast=True)"


def _cast(target: str, changed: str, sources: str = "float32") -> Rewrite:
    return lower(rf"(?<== ){_A}\.to\((?P<to>tl\.{target})\)$", f"({changed}).to(to)", "a.to(to)", sources)


def _in_f32(pattern: str, right: str, change: str) -> Rewrite:
    return lower(pattern, _with_bits(right, change), right, "float32")


def _where_size(relation: str, chosen: str) -> str:
    return f"tl.where(tl.abs(a.to(tl.float32)) {relation}, {chosen}, a.to(tl.float32))"


def _skip_every_eighth_term(text: str) -> str:
    """Of the terms along a row, as if one lane of a vector were lost."""
    kept = "tl.where(tl.arange(0, a.shape[-1]) % 8 == 7, 0.0, a).to(a.dtype)"
    return lower(rf"(?<=tl\.sum\(){_A}", kept)(text)


def _only_with(part: str, rewrite: Rewrite) -> Rewrite:
    return lambda text: rewrite(text) if part in text else text


def _in_scores(wrong: str) -> Rewrite:
    return lower(r"(?P<a>tl\.dot\(v\d+, v\d+\) \* v\d+)$", wrong)


_FINITE = "< 3.4e38"
_TIES_AWAY = _where_size(_FINITE, _with_bits("a", "| 1"))
_FLUSHED = _where_size("< 6.103515625e-05", "a.to(tl.float32) * 0.0")

_ANYWHERE: dict[str, Rewrite] = {
    "A product becomes a quotient": lower(_PRODUCT, "(a / b).to(a.dtype)"),
    "A difference has its operands swapped": lower(_DIFFERENCE, "b - a"),
    "A select has its arms swapped": swap(r"(tl.where\(v\d+, )(v\d+), (v\d+)", r"\1\3, \2"),
    "A signed integer is read as unsigned": _only_with(
        '"int', _cast(r"b?float\d\d", "a.to(tl.uint32)", "int8 int16 int32")
    ),
    "A maximum starts from 0, not -inf": swap(r'(tl.full\(\(\), )float\("-inf"\)', r"\g<1>0.0"),
    "`floor` rounds towards zero": swap(r"(tl|libdevice)\.floor", "libdevice.trunc"),
    "`roundeven` rounds ties away": lower(
        _CALLED.format("nearbyint"), "libdevice.trunc(a + libdevice.copysign(0.5, a))"
    ),
    "`<` becomes `<=`": swap(r"(= v\d+ [<>]) ", r"\1= "),
    "An ordered comparison becomes unordered": lower(rf"(?<== ){_A} > {_B}$", "~(a <= b)"),
    "`maximumf` drops NaN": swap(", propagate_nan=tl.PropagateNan.ALL(?!.*a.dtype)", ""),
    "`maxnumf` keeps NaN": swap(r"(tl.m..imum\(v\d+, v\d+)\)", r"\1, propagate_nan=tl.PropagateNan.ALL)"),
    "-x becomes 0 - x": lower(rf"(?<== )-{_A}$", "(0.0 - a).to(a.dtype)"),
    "`absf` keeps -0": lower(rf"(?<== )tl\.abs\({_A}\)$", "tl.where(a < 0, -a, a)"),
    "f32 to bf16 truncates": _cast("bfloat16", _with_bits("a", "& -65536")),
    "f32 to f16 rounds ties away": _cast("float16", _TIES_AWAY),
    "f32 to f16 saturates": _cast("float16", _where_size("> 65504.0", "libdevice.copysign(65504.0, a)")),
    "f32 to f16 flushes subnormals": _cast("float16", _FLUSHED),
    "f16 to f32 flushes subnormals": _cast("float32", _FLUSHED, "float16"),
    "An f32 sum loses its last bit": _in_f32(_SUM, "a + b", "& -2"),
    "An f32 sum has f16's precision": _in_f32(_SUM, "a + b", "& -8192"),
    "An f32 product has bf16's precision": _in_f32(_PRODUCT, "a * b", "& -65536"),
    "f32 `exp` has f16's precision": _in_f32(_CALLED.format("exp"), "tl.exp(a)", "& -8192"),
    "a / b becomes a * (1 / b)": lower(rf"\({_A} / {_B}\)", "a * (1.0 / b).to(a.dtype)"),
    "`sqrt` becomes x * rsqrt(x)": lower(_CALLED.format("sqrt"), "a * libdevice.rsqrt(a)"),
    "`expm1` becomes exp(x) - 1": lower(_CALLED.format("expm1"), "libdevice.exp(a) - 1.0"),
    "`log1p` becomes log(1 + x)": lower(_CALLED.format("log1p"), "libdevice.log(1.0 + a)"),
}
_IN_FP8: dict[str, Rewrite] = {
    "f32 to fp8 truncates": _cast(_FP8, _with_bits("a", "& -1048576")),
    "f32 to fp8 rounds ties away": _cast(_FP8, _TIES_AWAY),
    "f32 to fp8 goes through bf16": _cast(_FP8, _where_size(_FINITE, _with_bits("a", "+ 32768 & -65536"))),
    "f32 to E4M3 saturates at 240": _cast("float8e4nv", _where_size("> 240.0", "libdevice.copysign(240.0, a)")),
    "E4M3 to f32 flushes subnormals": _cast(
        "float32", _where_size("< 0.0078125", "a.to(tl.float32) * 0.0"), "float8e4nv float8e4b8"
    ),
    "f8E4M3FNUZ is read with the bias of f8E4M3FN": _cast("float32", "a.to(tl.float32) * 2.0", "float8e4b8"),
}
_NO_SUBTRACTION = lower(_DIFFERENCE, "a")
_IN_SOFTMAX: dict[str, Rewrite] = {
    "Softmax does not subtract the maximum": _NO_SUBTRACTION,
    "Softmax takes `exp2` for `exp`": swap(r"\.exp\(", ".exp2("),
    "Softmax's denominator starts from 1/4": lower(r"(?P<a>tl\.sum\(\w+, \d\))", "(a + 0.25).to(a.dtype)"),
    "Softmax's denominator skips every eighth term": _skip_every_eighth_term,
}
_IN_NORMS: dict[str, Rewrite] = {
    "A norm divides by n - 1": lambda text: re.sub(r"(?<=\(\), )[1-9]\d*(?=\.0,)", lambda n: str(int(n[0]) - 1), text),
    "A norm drops its epsilon": swap(r"\d\.\d+e-0[567]|0\.0(099|100)\d+", "0.0"),
    "Layer norm does not subtract the mean": _NO_SUBTRACTION,
    "A norm's sums skip every eighth term": _skip_every_eighth_term,
}
_IN_ATTENTION: dict[str, Rewrite] = {
    "Attention's scale is 10% too low": _in_scores("a * 0.9"),
    "Attention's scores are capped": _in_scores("tl.minimum(a, 2.0)"),
    "Attention's scores have 3 bits": _in_scores(_with_bits("a", "& -2097152")),
}

# Triton has no arithmetic on fp8, and so no softmax in it.
TRITON_PLANTS: dict[Mix, dict[str, Rewrite]] = {
    GENERAL: _ANYWHERE,
    Mix("f32,fp8", "cast", 1): _IN_FP8,
    Mix("f16,bf16", "softmax", 1): _IN_SOFTMAX,
    Mix("f16,bf16", "norm", 1): _IN_NORMS,
    Mix("f16,bf16", "attention", 1): _IN_ATTENTION,
    Mix("f32,fp8", "attention", 1): {"fp8 attention leaves out log2(e)": _only_with("float8", _in_scores("a * 0.693"))},
}
