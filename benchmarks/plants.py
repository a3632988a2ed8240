"""Kinds of miscompile. Each rewrites the MLIR that the compiler is given, and leaves dynamic shapes alone."""

import re
from collections.abc import Callable

Rewrite = Callable[[str], str]

_OP = r"(?P<r>%\w+) = {op} (?P<a>%\w+)(?:, (?P<b>%\w+))?(?:, (?P<c>%\w+))? : (?P<t>[^?\s]+)(?: to (?P<u>\S+))?$"
_ELEMENT = re.compile(r"b?f\d+\w*(?=>?$)")


def swap(pattern: str, replacement: str) -> Rewrite:
    return lambda text: re.sub(pattern, replacement, text)


def lower(op: str, *steps: str, source: str = "", target: str = "") -> Rewrite:
    """Puts `steps` in the op's place, if its types are these. Step N defines `$N`, and the last one the result.

    `$a`, `$b` and `$c` are the operands. `@t` is their type, `@u` that of a cast's result, and `@i32` their shape
    with that element. `const V : T` is a constant.
    """

    def planted(match: re.Match[str]) -> str:
        pairs = ((source, match["t"]), (target, match["u"] or ""))
        if any(wanted and _ELEMENT.findall(found) != [wanted] for wanted, found in pairs):
            return match[0]
        names = [f"%planted{match.start()}_{at}" for at in range(len(steps) - 1)] + [match["r"]]
        # On one line, so that diagnostics still point at the right program.
        text = " ".join(f"{name} = {step}" for name, step in zip(names, steps, strict=True))
        text = re.sub(r"\$(\w)", lambda m: names[int(m[1])] if m[1].isdigit() else match[m[1]], text)
        text = re.sub(r"@(\w+)", lambda m: match[m[1]] if m[1] in "tu" else _ELEMENT.sub(m[1], match["t"]), text)
        return re.sub(r"const (\S+)", r"arith.constant " + (r"dense<\1>" if "<" in match["t"] else r"\1"), text)

    return lambda text: re.sub(_OP.format(op=re.escape(op)), planted, text, flags=re.M)


def _through(op: str, operands: str, narrow: str) -> Rewrite:
    """It keeps as many bits of an f32 result as that type has."""
    mask = {"bf16": "-65536", "f16": "-8192"}[narrow]
    return lower(op, f"{op} {operands} : @t", *_with_bits("$0", "andi", mask, 1), source="f32")


def _with_bits(value: str, op: str, constant: str, first: int) -> tuple[str, ...]:
    return (
        f"arith.bitcast {value} : @t to @i32",
        f"const {constant} : @i32",
        f"arith.{op} ${first}, ${first + 1} : @i32",
        f"arith.bitcast ${first + 2} : @i32 to @t",
    )


def _only_where(predicate: str, size: str, chosen: str, first: int) -> tuple[str, ...]:
    """`chosen` where the operand's magnitude compares so with `size`, and else the operand."""
    return (
        "math.absf $a : @t",
        f"const {size} : @t",
        f"arith.cmpf {predicate}, ${first}, ${first + 1} : @t",
        f"arith.select ${first + 2}, {chosen}, $a : @i1, @t",
    )


_F16_NORMAL, _INFINITY = "6.103515625e-05", "0x7F800000"
_SIGNED_ZERO = ("const 0.0 : @t", "math.copysign $0, $a : @t")
_BELOW_ZERO = ("const 0.0 : @t", "arith.cmpf olt, $a, $0 : @t", "arith.negf $a : @t")

PLANTS: dict[str, Rewrite] = {
    "A product becomes a quotient": swap("arith.mulf", "arith.divf"),
    "A difference has its operands swapped": lower("arith.subf", "arith.subf $b, $a : @t"),
    "A select has its arms swapped": swap(r"(arith.select %\w+, )(%\w+), (%\w+)", r"\1\3, \2"),
    "A signed integer is read as unsigned": swap("arith.sitofp", "arith.uitofp"),
    "A maximum starts from 0, not -inf": swap(r"0x(FF800000|FC00|FF80)\b", "0.0"),
    "`floor` rounds towards zero": swap("math.floor", "math.trunc"),
    "`roundeven` rounds ties away": swap("math.roundeven", "math.round"),
    "`<` becomes `<=`": swap(r"cmpf ([ou][lg])t", r"cmpf \1e"),
    "An ordered comparison becomes unordered": swap(r"cmpf o(eq|[lg][te])", r"cmpf u\1"),
    "`maximumf` drops NaN": swap(r"arith.(max|min)imumf", r"arith.\1numf"),
    "`maxnumf` keeps NaN": swap(r"arith.(max|min)numf", r"arith.\1imumf"),
    "-x becomes 0 - x": lower("arith.negf", "const 0.0 : @t", "arith.subf $0, $a : @t"),
    "`absf` keeps -0": lower("math.absf", *_BELOW_ZERO, "arith.select $1, $2, $a : @i1, @t"),
    "f32 to bf16 truncates": lower(
        "arith.truncf",
        *_with_bits("$a", "andi", "-65536", 0),
        "arith.truncf $3 : @t to @u",
        source="f32",
        target="bf16",
    ),
    "f32 to f16 rounds ties away": lower(
        "arith.truncf",
        *_with_bits("$a", "ori", "1", 0),
        *_only_where("olt", _INFINITY, "$3", 4),
        "arith.truncf $7 : @t to @u",
        source="f32",
        target="f16",
    ),
    "f32 to f16 saturates": lower(
        "arith.truncf",
        "const 65504.0 : @t",
        "math.copysign $0, $a : @t",
        *_only_where("ogt", "65504.0", "$1", 2),
        "arith.truncf $5 : @t to @u",
        source="f32",
        target="f16",
    ),
    "f32 to f16 flushes subnormals": lower(
        "arith.truncf",
        *_SIGNED_ZERO,
        *_only_where("olt", _F16_NORMAL, "$1", 2),
        "arith.truncf $5 : @t to @u",
        source="f32",
        target="f16",
    ),
    "f16 to f32 flushes subnormals": lower(
        "arith.extf", *_SIGNED_ZERO, *_only_where("olt", _F16_NORMAL, "$1", 2), "arith.extf $5 : @t to @u", source="f16"
    ),
    "An f32 sum loses its last bit": lower(
        "arith.addf", "arith.addf $a, $b : @t", *_with_bits("$0", "andi", "-2", 1), source="f32"
    ),
    "An f32 sum has f16's precision": _through("arith.addf", "$a, $b", "f16"),
    "An f32 product has bf16's precision": _through("arith.mulf", "$a, $b", "bf16"),
    "f32 `exp` has f16's precision": _through("math.exp", "$a", "f16"),
    "a / b becomes a * (1 / b)": lower(
        "arith.divf", "const 1.0 : @t", "arith.divf $0, $b : @t", "arith.mulf $a, $1 : @t"
    ),
    "`sqrt` becomes x * rsqrt(x)": lower("math.sqrt", "math.rsqrt $a : @t", "arith.mulf $a, $0 : @t"),
    "`expm1` becomes exp(x) - 1": lower("math.expm1", "math.exp $a : @t", "const 1.0 : @t", "arith.subf $0, $1 : @t"),
    "`log1p` becomes log(1 + x)": lower("math.log1p", "const 1.0 : @t", "arith.addf $a, $0 : @t", "math.log $1 : @t"),
}
