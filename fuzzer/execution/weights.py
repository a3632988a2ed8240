"""The weights that a user's program names and does not hold. They are mapped from their files, and never copied."""

import math
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...corpus.cases.case import Archive
from ...generators.errors import UserError
from ...generators.formats import BOOL, FloatFormat, ScaleFormat, element_type, regrouped
from ...generators.importing.reading import PARAMETER, Parameters
from ..devices import archives
from ..devices.archives import Entry
from ..processes.child import Child, ChildDiedError

_SUFFIXES = (".irpa", ".safetensors", ".gguf")
_SAFETENSORS_TYPES = {
    "F32": "f32",
    "F16": "f16",
    "BF16": "bf16",
    "F64": "f64",
    "F8_E4M3": "f8E4M3FN",
    "F8_E5M2": "f8E5M2",
    "F8_E4M3FNUZ": "f8E4M3FNUZ",
    "F8_E5M2FNUZ": "f8E5M2FNUZ",
}
_SHOWN_KEYS = 3


@dataclass(frozen=True)
class _Wanted:
    scope: str
    key: str
    type: str
    shape: tuple[int, ...]
    element: str

    @classmethod
    def of(cls, match: re.Match[str]) -> "_Wanted":
        shape, element = tuple(map(int, match["dims"].split("x")[:-1])), match["element"]
        if element.startswith("complex<"):
            shape, element = (*shape, 2), element[len("complex<") : -1]
        return cls(match["scope"] or "", match["key"], match["type"], shape, re.sub(r"^[su]i", "i", element))

    @property
    def width(self) -> int:
        return max(4, int(next(iter(re.findall(r"\d+", self.element)), 64))) if self.element != BOOL.name else 8

    @property
    def length(self) -> int:
        return -(-math.prod(self.shape) * self.width // 8)


@dataclass(frozen=True, eq=False)
class Weights:
    archives: tuple[Archive, ...] = ()
    parameters: Parameters = field(default_factory=dict)
    are_generated: bool = False

    @property
    def size(self) -> int:
        return sum(raw.size for raw in self.parameters.values())

    def inlined_in(self, text: str) -> str:
        """Every line keeps its number."""

        def constant(match: re.Match[str]) -> str:
            wanted = _Wanted.of(match)
            raw = self.parameters[wanted.scope, wanted.key]
            if wanted.width == 4:
                raw = regrouped(raw, 8, 4).astype(np.uint8)[: math.prod(wanted.shape)]
            return f'dense<"0x{raw.tobytes().hex()}"> : {wanted.type}'

        return PARAMETER.sub(constant, text)


def weights_for(text: str, spellings: Sequence[str], seed: int) -> Weights:
    """Each spelling is `[SCOPE=]FILE`. With none, the weights are generated."""
    wanted = _wanted_in(text)
    files = [(scope, path) for scope, given in map(_split, spellings) for path in _files_in(given)]
    if not wanted:
        return Weights()
    if files:
        return _read(wanted, files)
    return replace(weights_holding(text, generated_parameters(text, seed)), are_generated=True)


def generated_parameters(text: str, seed: int, scope: str | None = None) -> Parameters:
    """Those of one scope, or of all."""
    random, wanted = np.random.default_rng(seed), (each for each in _wanted_in(text) if scope in (None, each.scope))
    return {(each.scope, each.key): _generated(each, random).reshape(-1).view(np.uint8) for each in wanted}


def _wanted_in(text: str) -> list[_Wanted]:
    return list(dict.fromkeys(map(_Wanted.of, PARAMETER.finditer(text))))


def _split(spelling: str) -> tuple[str | None, Path]:
    scope, equals, path = spelling.partition("=")
    has_scope = equals and not Path(spelling).exists()
    return (scope, Path(path).expanduser()) if has_scope else (None, Path(spelling).expanduser())


def _files_in(path: Path) -> list[Path]:
    """A large checkpoint is a folder of shards, with an index beside them."""
    if not path.exists():
        raise UserError(f"The parameter file {path} does not exist.")
    if path.name.endswith(".index.json"):
        return sorted(path.parent.glob("*.safetensors")) or [path]
    files = sorted(each for each in path.iterdir() if each.suffix in _SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise UserError(f"The folder {path} holds no {', '.join(_SUFFIXES)} file.")
    return files


def _read(wanted: Sequence[_Wanted], files: Sequence[tuple[str | None, Path]]) -> Weights:
    """A file that is given without a scope serves any."""
    entries = {path: _entries_in(path) for _, path in files}
    parameters, used = dict[tuple[str, str], np.ndarray](), dict[Archive, None]()
    for each in wanted:
        serving = [path for scope, path in files if scope in (None, each.scope)]
        if not serving:
            scopes = ", ".join(dict.fromkeys(repr(scope) for scope, _ in files))
            raise UserError(f"The program wants weights of the scope {each.scope!r}, and those given are of {scopes}.")
        if (path := next((path for path in serving if each.key in entries[path]), None)) is None:
            keys = ", ".join(map(repr, list(entries[serving[0]])[:_SHOWN_KEYS]))
            raise UserError(
                f"{' and '.join(map(str, serving))} lacks the parameter {each.key!r}. It has keys like {keys}."
            )
        parameters[each.scope, each.key] = _mapped(path, entries[path][each.key], each)
        used[Archive(each.scope, path.absolute(), archives.format_of(path))] = None
    return Weights(tuple(used), parameters)


def _entries_in(path: Path) -> dict[str, Entry]:
    """A damaged file can crash the loader."""
    child = Child()
    try:
        return child.call(archives.entries_in, path)
    except (ChildDiedError, *archives.STATUSES) as error:
        cause = str(error).strip().rpartition("; ")[2].partition("\n")[0]
        raise UserError(f"IREE cannot read {path} as {archives.format_of(path)}: {cause}") from None
    finally:
        child.stop()


def _mapped(path: Path, entry: Entry, wanted: _Wanted) -> np.ndarray:
    said = entry.described
    shape = tuple(said.get("shape", wanted.shape))
    is_transposed = shape != wanted.shape and sorted(shape) == sorted(wanted.shape) and 1 not in shape
    held = _SAFETENSORS_TYPES.get(said.get("dtype", ""), wanted.element)
    if (
        entry.length != wanted.length
        or is_transposed
        or (held != wanted.element and not wanted.element.startswith("i"))
    ):
        has = f"{said['dtype']} of shape {said['shape']}" if said else f"{entry.length:,} bytes"
        raise UserError(f"In {path}, {wanted.key} has {has}. The program takes it as {wanted.type}.")
    if entry.offset is None:
        return np.resize(np.frombuffer(entry.pattern, np.uint8), entry.length)
    return np.asarray(np.memmap(path, np.uint8, "r", entry.offset, entry.length))


def weights_holding(text: str, arrays: Parameters) -> Weights:
    """It writes them into the run's temporary folder, with a file for each scope."""
    files, child = list[tuple[str | None, Path]](), Child()
    try:
        for scope in dict.fromkeys(scope for scope, _ in arrays):
            files.append((scope, path := Path(tempfile.mkdtemp(prefix="lpfuzz-"), "weights.irpa")))
            child.call(archives.write, path, {key: array for (own, key), array in arrays.items() if own == scope})
    finally:
        child.stop()
    return _read(_wanted_in(text), files)


def _generated(wanted: _Wanted, random: np.random.Generator) -> np.ndarray:
    """Scaled so that a layer's results are as large as its inputs. A vector may be a variance, so it is positive."""
    try:
        element = element_type(wanted.element)
    except KeyError:
        element = None
    if not isinstance(element, FloatFormat) or wanted.width < 8:
        # Narrow integers are quantised values. Wide ones may be indices.
        return random.integers(0, 2 if element is BOOL else 256 if wanted.width <= 8 else 1, wanted.length, np.uint8)
    if len(wanted.shape) < 2 or isinstance(element, ScaleFormat):
        return element.cast(random.uniform(0.5, 1.5, wanted.shape))
    terms = math.prod(wanted.shape) / max(wanted.shape[0], 1)
    return element.cast(random.standard_normal(wanted.shape, np.float32) / math.sqrt(terms))
