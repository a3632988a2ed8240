"""Reads a log: what went wrong, in words that stay the same for every hit of one bug."""

import re
from collections.abc import Sequence

from ..cases.case import Failure
from ..cases.outcomes import OVER_A_CAP, Outcome
from .symptom import Symptom

OUT_OF_MEMORY = (
    *("LLVM ERROR: out of memory", "std::bad_alloc", "Allocation failed"),
    *("MemoryError", "cc1plus: out of memory", "virtual memory exhausted", "can't allocate memory"),
)

# Where the message is. The first row that matches wins.
_MESSAGES = (
    # Every invalid type or attribute ends in one assertion, after an error that says what is wrong with it.
    re.compile(r"Assertion [`'](?!.*::verifyInvariants\()(.*)' failed"),
    re.compile(r"LLVM ERROR: (.*)"),
    re.compile(r"^(.*)\nUNREACHABLE executed", re.M),
    # MLIR's Python bindings put the location after the word.
    re.compile(r'\berror: (?:(?:"|callsite\(|fused).*?":\d+:\d+[)\]]*: |unknown: )?(.*)'),
    # What MLIR prints before it gives up, in a build without assertions.
    re.compile(r"\A(.+)\nPlease report issues"),
    # A status from IREE's runtime.
    re.compile(r"\b([A-Z_]{7,}; [^;\n]*)"),
    # An exception that C++ did not catch, or the first of a Python traceback.
    re.compile(r"^ *what\(\): +(.*)", re.M),
    re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception|Unsupported|Failed)\b.*)", re.M),
)

# Applied in order: a pattern, its replacement, and why that part varies within one bug.
_CLEAN_UPS = (
    (r"'torch\.operator'.*?name = \"([\w.]+)\".*", r"'\1'", "the importer wraps the ops that the dialect lacks"),
    (
        r"(failed to legalize operation '(?:math|arith)\.)\w+'.*f[468]E\dM\d.*",
        r"\1*' on a small float",
        "the type is at fault, whichever op holds it",
    ),
    (
        r"( that was explicitly marked illegal)?: +(%\S+ = )?\"\w+\.[\w.]+\"\(.*",
        "",
        "the op is printed in full",
    ),
    (r" that was explicitly marked illegal", "", "only some releases say so"),
    (r" for backend #hal\.executable\.target.*", "", "the target is printed in full"),
    (
        r"'llvm\.[\w.]+' op (operand|result) #\d+ must be .*(floating|Floating).*",
        "an LLVM op's operand must be floating point",
        "a narrow float that nothing emulated reaches LLVM as an integer, whichever op holds it",
    ),
    (
        r"'[\w.]+' op operand #\d+ must be [\w-]*(signless).*'si\d+'",
        r"an integer is not \1",
        "no op of arith takes a signed integer",
    ),
    (r"(uses partition output) .*", r"\1", "the op is printed in full"),
    (r"(, see attribute)?: #\w+\.\w+<.*|, see attribute: .*", "", "the attribute is printed in full"),
    (r"(0x[0-9a-f]+|\bt\d+): ", "", "SelectionDAG nodes have addresses or numbers"),
    (r"(Cannot select: )\S+ = (\S+).*", r"\1\2", "a node is printed with its type and operands"),
    (r"\b(vector|v?tensor|memref)<(?:[^<>]|<[^<>]*>)*>", "T", "shapes and types differ between hits"),
    (r"\b(b?f16|f32|f64|f\d+E\d+M\d+\w*|i\d+)\b(?!\.)", "T", "a scalar stands where a vector did"),
    (r"[\w$]*dispatch_\d+\w*", "DISPATCH", "a dispatch is named after its function, place and shape"),
    (r'"\w*\d\w*"', "NAME", "the compiler names a symbol after its place, type or shape"),
    (r"dimension #\d+", "dimension N", "the axis differs between hits"),
    (r"%\d+|%arg\d+", "%N", "values are numbered"),
    (r"(?<![\w#.-])\d+(?![\w.-])", "N", "sizes differ between hits"),
    (r"\s+", " ", "white space"),
)

# The emulator's hazards. The instructions and bytes, which differ between hits, are on the next line.
_HAZARDS = r"^(waves|workgroups) race on|before its load is waited for$|^an output element|^(a|the) result depends"
# Many unrelated bugs end in these, so the message alone does not name one.
_GENERIC = re.compile(
    r"^$|failed to (distribute|run translation|serialize|translate|bufferize)|large vector sizes"
    r"|write affecting|stack allocation|shared memory|does not dominate|unresolved materialization"
    r"|^the process|^a result has|^out-of-bounds|^the kernel|^\w+Error$"
    rf"|{_HAZARDS}"
)
# An op that nothing lowered is left over. How that shows depends on the target, and says little about the op.
_NOT_LOWERED = re.compile(
    r"failed to legalize operation '(torch\.(constant|prim|vtensor|aten\.__)|math\.|arith\.)|unrealized_conversion_cast"
    r"|an LLVM op's operand must be|'llvm\.mlir\.constant' op expected|missing `LLVMTranslationDialectInterface`"
)

_UNIMPLEMENTED = re.compile(
    r"failed to legalize operation '(torch|tm_tensor)\.|unimplemented|unhandled|unsupported|not (yet )?supported"
    r"|undefined symbol",
    re.I,
)

# Passes that only run others say nothing, and which of them reports depends on the number of dispatches.
_FAILED_PASS = re.compile(r"IR Dump After (?!Serialize|Translate|Configure|OpPipeline)(\w+) Failed")
_RUNNING_PASS = re.compile(r"Running pass ['\"]([^'\"]+)['\"]")
_FRAME = re.compile(r"^ *#\d+ 0x[0-9a-f]+ ([^(\s].*|\(anonymous.*)$", re.M)
# Frames of the crash report itself, which every crash has.
_REPORTING_FRAME = re.compile(
    r"^(llvm::sys::|SignalHandler|__pthread_kill|pthread_kill|raise$|gsignal|abort$|__assert|__restore_rt"
    r"|llvm::report_|llvm::llvm_unreachable|_nl_load_domain|__libc_start|_start$)"
)
_FRAMES_IN_NAME = 2
_REPORTING_OP = re.compile(r"^'[\w.]+' op ")


def classify_exit(log: str, crashed: bool, refusals: Sequence[str] = ()) -> Outcome:
    """The outcome of a compile that failed within its time."""
    if any(phrase in log for phrase in OUT_OF_MEMORY):
        return Outcome.MEMORY
    if crashed:
        return Outcome.CRASH
    message = _raw_message(log) or log
    return Outcome.UNSUPPORTED if any(re.search(refusal, message) for refusal in refusals) else Outcome.ERROR


def symptom_of(failure: Failure) -> Symptom:
    return diagnose(failure.outcome, failure.log)


def diagnose(outcome: Outcome, log: str) -> Symptom:
    if outcome in OVER_A_CAP:
        # Where a limit struck says little about the cause.
        return Symptom(outcome)
    raw = _raw_message(log)
    message = raw
    for pattern, replacement, _reason in _CLEAN_UPS:
        message = re.sub(pattern, replacement, message)
    passes = _FAILED_PASS.findall(log)[:1] or _RUNNING_PASS.findall(log)[-1:]
    # A fatal message names a crash better than frames do, which change with inlining. A diagnostic does not: it
    # may be another bug, which the compiler survived.
    frames = _frames(log)[:_FRAMES_IN_NAME] if not raw or f"error: {raw}" in log else []
    if frames:
        return Symptom(outcome, "", "".join(_RUNNING_PASS.findall(log)[-1:]), tuple(frames))
    if _GENERIC.search(message):
        # The op that reports such a message is seldom the one at fault.
        message = _REPORTING_OP.sub("", message)
    return Symptom(outcome, message.strip(), "".join(passes), (), raw)


def is_generic(symptom: Symptom) -> bool:
    """Whether many unrelated bugs end in it."""
    return not symptom.frames and bool(_GENERIC.search(symptom.message) or leaves_an_op(symptom))


def leaves_an_op(symptom: Symptom) -> bool:
    return bool(_NOT_LOWERED.search(symptom.message))


def is_hazard(symptom: Symptom) -> bool:
    """Whether the emulator has found results that hardware would leave to chance."""
    return bool(re.search(_HAZARDS, symptom.message))


def is_unimplemented(symptom: Symptom, is_lone_op: bool) -> bool:
    """Whether the compiler lacks something, where nothing is broken. What several ops leave over is a broken fusion."""
    is_lacking = (is_lone_op and leaves_an_op(symptom)) or bool(_UNIMPLEMENTED.search(symptom.message))
    return symptom.outcome is Outcome.ERROR and is_lacking


def is_in_instruction_selection(symptom: Symptom) -> bool:
    return symptom.message.startswith(("Cannot select", "Do not know how to"))


def _raw_message(log: str) -> str:
    return next((match[1].strip() for each in _MESSAGES if (match := each.search(log))), "")


def _frames(log: str) -> list[str]:
    names = (_function_name(frame) for frame in _FRAME.findall(log))
    return [name for name in names if name and not _REPORTING_FRAME.match(name)]


def _function_name(frame: str) -> str:
    """Without its template arguments, parameters, return type and file."""
    name, removed = frame.replace("(anonymous namespace)::", ""), 1
    while removed:
        name, removed = re.subn(r"<[^<>]*>", "", name)
    head, parenthesis, _ = name.partition("(")
    words = head.split()
    if not words:
        return ""
    return words[-1] if parenthesis else words[0]
