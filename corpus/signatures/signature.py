"""The identity of a bug, as far as one case can tell it."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ...generators.configuration.targets import Family
from ...generators.formats import FloatFormat
from ...generators.graph.nodes import Node
from ...generators.graph.ops import BROADCAST, Form
from ...generators.graph.program import Program
from ..cases.reproducer import Reproducer

SIGNATURE_VERSION = 2
"""Raise it whenever a case may get another signature. Stored findings are then renamed."""


@dataclass(frozen=True)
class Signature:
    """Traits of a failure. Those in `by` identify it. A catalogue entry can select by any of them."""

    owner: str
    kind: str
    """A failure's outcome, or `wrong result`."""
    family: str
    frontend: str
    by: tuple[str, ...] = ()
    rule: str = ""
    """Which rule chose `by`, where the traits alone would not say, as in `not lowered`."""
    message: str = ""
    pass_name: str = ""
    frames: str = ""
    op: str = ""
    """The one op that is at fault, by the name of its kin."""
    ops: str = ""
    """Every op with its types."""
    roots: str = ""
    """The forms of the ops that others are fused around."""
    beside: str = ""
    """The roots among the ops that do not feed a wrong result, and yet must stay."""
    beside_ops: str = ""
    types: str = ""
    """The class of the narrowest float type that `op` has."""
    shape: str = ""
    """`static` or `dynamic`."""
    values: str = ""
    error: str = ""
    freedom: str = ""
    pipeline: str = ""
    """That of the case's tuning."""
    flags: str = ""
    """Reduction leaves only those that the failure needs."""

    def named_by(self, *traits: str) -> "Signature":
        return replace(self, by=traits)

    def fits(self, patterns: Mapping[str, str]) -> bool:
        return all(re.fullmatch(pattern, getattr(self, trait)) for trait, pattern in patterns.items())

    def __str__(self) -> str:
        traits = (f"{trait}={value}" for trait in self.by if (value := getattr(self, trait)))
        return " | ".join((f"v{SIGNATURE_VERSION}", self.owner, self.kind, *traits))


def bare_signature(case: Reproducer) -> Signature:
    configuration, kind = case.configuration, "wrong result" if case.wrong else case.outcome
    family, pipeline, flags = configuration.target.family, configuration.tuned_pipeline, " ".join(configuration.flags)
    return Signature(configuration.owner, kind, family, configuration.frontend, pipeline=pipeline, flags=flags)


def owner_in(signature: str) -> str:
    return signature.split(" | ")[1]


def family_in(signature: str) -> str | None:
    """From the text of a signature of any version."""
    match = re.search(rf" \| (?:family=)?({'|'.join(Family)})( \| |$)", signature)
    return match and match[1]


def with_op(signature: Signature, program: Program, node: Node) -> Signature:
    floats = [value.element for value in (*node.operands, node.result) if isinstance(value.element, FloatFormat)]
    types = min(floats, key=lambda element: element.width).type_class if floats else ""
    shape = "dynamic" if program.symbols else "static"
    return replace(signature, op=node.op.kin.name, types=types, roots=roots_of(program.nodes), shape=shape)


def with_source_ops(signature: Signature, case: Reproducer, is_reduced: bool) -> Signature:
    """For a source with no graph. Two that are not reduced may have two bugs, and nothing says that they have one."""
    digest = hashlib.sha256(case.source.encode()).hexdigest()[:12]
    return replace(
        signature,
        rule="targets differ" if case.compared_with else "source",
        ops="+".join(sorted(set(case.ops))) if is_reduced else digest,
    )


def roots_of(nodes: Iterable[Node]) -> str:
    """Tiling and layout are chosen for these. The elementwise ops that are fused around them have no say."""
    roots = [node for node in nodes if node.operands and not node.op.is_elementwise and node.op is not BROADCAST]
    counts = Counter(map(_tiled_as, roots))
    return "+".join(form + "s" * (counts[form] > 1) for form in sorted(counts)) or "elementwise"


def _tiled_as(node: Node) -> str:
    """A product that gives a vector or a scalar is tiled as any reduction is."""
    is_reduction = node.op.form is Form.MATMUL and node.result.type.rank < 2
    return (Form.REDUCE if is_reduction else node.op.form).name.lower()
