"""What each feature of a case has lately earned in new coverage, and so which candidate is worth most."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..configuration.configuration import Configuration
from ..graph.nodes import Node
from ..graph.ops import CONSTANT, Form
from ..graph.program import Program
from .novelty import format_of, shape_class

Feature = tuple[object, ...]
"""Its kind, and then what it is made of."""

# How much of what a kind of feature earns at its first trial each new one replaces, at least.
_FORGETTING = 0.02
# Any compile takes about this long, so cheaper features gain nothing.
_LEAST_SECONDS = 1.0
# In elementwise ops: what any program of a pack costs, and an op that gets a kernel of its own.
_COST_OF_PROGRAM, _COST_OF_ROOT = 4, 6
# What a kind of feature is taken to earn before any of its kind was tried. It is high, so that one soon is.
_UNKNOWN_KIND = 30.0


def features_of_flags(flags: Iterable[str]) -> set[Feature]:
    return {("flag", flag) for flag in flags}


def foldable(program: Program) -> list[Node]:
    """The ops that have only constants behind them, weights among them. A compiler can compute those itself."""
    constants, weights = set(), set()
    for node in program.nodes:
        if constants.issuperset(node.operands):
            constants.add(node.result)
            weights.update([node.result] if node.attributes.cycle or weights.intersection(node.operands) else ())
    return [node for node in program.nodes if node.operands and node.result in weights]


def features_of(program: Program, configuration: Configuration) -> set[Feature]:
    """Those that decide which of a compiler's patterns and pipelines it meets. Flags alone are not among them."""
    found: set[Feature] = set()
    makers = {node.result: node.op for node in program.nodes}
    found |= {("folded", node.op.form, getattr(format_of(node), "name", "integer")) for node in foldable(program)}
    for node in program.all_nodes:
        op, own, shape = node.op.name, getattr(format_of(node), "name", "integer"), shape_class(node)
        found |= {("type", op, own), ("spelling", op, configuration.frontend, node.spelling)}
        if node.op.is_elementwise:
            found.add(("shape", node.op.form, own, shape))
        else:
            found |= {("shape", op, own, shape), ("layout", op, node.attributes.equation, node.result.type.rank)}
            found |= {("flag on", flag, op) for flag in configuration.flags if _is_root(node)}
        kinds = (
            each.form if each.is_elementwise else each.name
            for each in (makers.get(operand, CONSTANT) for operand in node.operands)
        )
        found |= {("edge", kind, node.op.form if node.op.is_elementwise else op) for kind in kinds}
    return found


def _is_root(node: Node) -> bool:
    return not node.op.is_elementwise and node.op.form is not Form.MOVEMENT


class _Record(NamedTuple):
    trials: int
    earned: float
    """Lately, for one trial."""
    seconds: float


@dataclass(eq=False)
class Payoffs:
    _records: dict[Feature, _Record] = field(default_factory=dict)
    _at_first: dict[object, tuple[int, float]] = field(default_factory=dict)
    """By kind: how many features were tried, and what one lately earned the first time."""

    def copy(self) -> "Payoffs":
        return Payoffs(dict(self._records), dict(self._at_first))

    def hope(self, features: Iterable[Feature]) -> float:
        return sum(map(self._hope, features))

    def worth(self, program: Program, configuration: Configuration, is_packed: bool) -> float:
        """For the time that it takes."""
        features = features_of(program, configuration)
        if is_packed:
            # Kernels try the flags, since a failure costs them no pack.
            hope = self.hope(each for each in features if each[0] != "flag on")
            return hope / (_COST_OF_PROGRAM + sum(_COST_OF_ROOT if _is_root(node) else 1 for node in program.all_nodes))
        seconds = [self._records[each].seconds for each in features if each in self._records]
        return self.hope(features) / max(_LEAST_SECONDS, sum(seconds) / max(len(seconds), 1))

    def note(self, features: Collection[Feature], reward: float, seconds: float) -> None:
        """Of one compile, with the time for each of its programs. The likeliest features get most of the credit."""
        hopes: Sequence[float] = [self._hope(each) for each in features]
        total = sum(hopes)
        for feature, hope in zip(features, hopes, strict=True):
            credit = reward * hope / total
            trials, earned, before = self._records.get(feature, _Record(0, 0, seconds))
            if trials:
                earned = (earned + credit) / 2
            else:
                # A first trial opens the feature's common path, and says nothing of the next.
                tried, mean = self._at_first.get(feature[0], (0, 0))
                self._at_first[feature[0]] = tried + 1, mean + max(_FORGETTING, 1 / (tried + 1)) * (credit - mean)
            self._records[feature] = _Record(trials + 1, earned, before + (seconds - before) / (trials + 1))

    def note_avoided(self, features: Iterable[Feature]) -> None:
        """What steering takes out is never tried, and must not stay tempting for that."""
        for feature in features:
            self._records.setdefault(feature, _Record(1, 0, _LEAST_SECONDS))

    def _hope(self, feature: Feature) -> float:
        """Each trial leaves less to find, unless it keeps earning."""
        trials, earned, _ = self._records.get(feature, _Record(0, 0, 0))
        _, at_first = self._at_first.get(feature[0], (0, _UNKNOWN_KIND))
        return max(at_first, 1e-6) / (1 + trials) ** 2 + earned / (1 + trials)
