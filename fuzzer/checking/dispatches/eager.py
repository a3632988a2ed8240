"""Holds a model's results against eager torch, which shows a fault in what comes before the dispatches."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ....generators.formats import FloatFormat, element_type_of, to_f64
from ....generators.graph.program import InputSet
from ....generators.printers.torch_import import load_torch
from ....oracles.eager import as_numpy, as_tensor
from ..torch_archive import TorchModel
from .chain import Seen

# Roundings differ from one implementation to the next, but their size does not. A result is far when its error is so
# many times eager torch's own. That is taken to be at least one rounding, or this share for f32, whose sums and
# library functions differ most.
_FAR, _LEAST_ERROR = 10, 2.0**-14
# So few elements may all be near a tie, or a cancellation.
_FEW_ELEMENTS = 16
# A larger value is a weight that is transposed or cast.
_MAX_KEPT_ELEMENTS = 1 << 22


@dataclass(frozen=True)
class Distance:
    """Root mean square errors against torch in a wider type, as shares of the values."""

    own: float
    eager: float
    limit: float

    @property
    def is_far(self) -> bool:
        return self.own > self.limit


@dataclass(frozen=True, eq=False)
class Eager:
    """It runs the model in its own types, and in wider ones."""

    model: TorchModel
    inputs: InputSet

    @cached_property
    def narrow(self) -> dict[str, list[np.ndarray]]:
        """By node. Empty if torch has no kernel for some op."""
        return _values_of(self.model, self.inputs, {})

    @cached_property
    def wide(self) -> dict[str, list[np.ndarray]]:
        torch = load_torch()
        return _values_of(self.model, self.inputs, dict.fromkeys((torch.float16, torch.bfloat16), torch.float32))

    @property
    def by_line(self) -> Mapping[int, list[np.ndarray]]:
        return {line: self.narrow[node] for line, node in self.model.nodes.items() if node in self.narrow}

    def distances(self, outputs: Sequence[np.ndarray]) -> dict[int, Distance]:
        """For each float result. Empty if it cannot be compared."""
        narrow, wide = self.narrow.get("output", []), self.wide.get("output", [])
        if not len(outputs) == len(narrow) == len(wide):
            return {}
        triples = enumerate(zip(outputs, narrow, wide, strict=True))
        return {at: _distance(*arrays) for at, arrays in triples if _are_comparable(*arrays)}

    def first_far(self, seen: Sequence[Seen]) -> Seen | None:
        """Of the dispatches' results. One whose next users all agree with torch was only a part of its op."""
        nodes, compared = {node.name: node for node in self.model.program.graph.nodes}, dict[Any, tuple[Seen, bool]]()
        for result in seen:
            name = self.model.nodes.get(result.line or 0, "")
            arrays = (result.array, *(each.get(name, [np.zeros(0)])[0] for each in (self.narrow, self.wide)))
            if _are_comparable(*arrays):
                # The compiler may have changed the layout.
                distance = _distance(*(np.sort(to_f64(array), None).astype(array.dtype) for array in arrays))
                compared[nodes[name]] = result, distance.is_far
        for node, (result, is_far) in compared.items():
            users = _next_among(node, compared) if is_far else ()
            if is_far and (not users or any(compared[user][1] for user in users)):
                return result
        return None


def _are_comparable(own: np.ndarray, narrow: np.ndarray, wide: np.ndarray) -> bool:
    is_alike = own.dtype == narrow.dtype and own.size == narrow.size == wide.size
    return is_alike and isinstance(element_type_of(own), FloatFormat)


def _distance(own: np.ndarray, narrow: np.ndarray, wide: np.ndarray) -> Distance:
    """Where torch itself overflows, there is nothing to compare."""
    element, (actual, eager, truth) = element_type_of(own), (to_f64(array).ravel() for array in (own, narrow, wide))
    assert isinstance(element, FloatFormat)
    is_finite = np.isfinite(eager) & np.isfinite(truth)
    size = np.linalg.norm(truth[is_finite]) or 1.0
    actual = np.where(np.isnan(actual), np.inf, actual)
    own_error, eager_error = (
        float(np.linalg.norm(each[is_finite] - truth[is_finite]) / size) for each in (actual, eager)
    )
    rounding = max(_LEAST_ERROR, 2.0**-element.precision / 2)
    factor = _FAR**2 if is_finite.sum() < _FEW_ELEMENTS else _FAR
    return Distance(own_error, eager_error, factor * max(eager_error, rounding))


def _next_among(node: Any, wanted: Collection[Any]) -> set[Any]:
    """The first of them on each path from the node."""
    reached, waiting = set[Any](), [node]
    while waiting:
        new = set(waiting.pop().users) - reached
        reached |= new
        waiting += new.difference(wanted)
    return reached.intersection(wanted)


def _values_of(model: TorchModel, inputs: InputSet, wider: Mapping[Any, Any]) -> dict[str, list[np.ndarray]]:
    torch, values = load_torch(), dict[str, list[np.ndarray]]()

    def widened(item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            return item.detach().to(wider.get(item.dtype, item.dtype))
        return wider.get(item, item) if isinstance(item, torch.dtype) else item

    class Recording(torch.fx.Interpreter):
        def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
            args, kwargs = torch.fx.node.map_aggregate((args, kwargs), widened)
            return target(*args, **kwargs)

        def run_node(self, n: Any) -> Any:
            result = super().run_node(n)
            tensors = [each for each in torch.utils._pytree.tree_leaves(result) if isinstance(each, torch.Tensor)]
            if n.op == "output" or (n.op != "placeholder" and sum(map(torch.numel, tensors)) <= _MAX_KEPT_ELEMENTS):
                values[n.name] = [as_numpy(torch.view_as_real(each) if each.is_complex() else each) for each in tensors]
            return result

    examples = model.arguments[len(model.arguments) - len(inputs) :]
    given = (_like(example, array) for example, array in zip(examples, inputs, strict=True))
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            arguments = [*model.arguments[: len(model.arguments) - len(inputs)], *given]
            Recording(model.program.graph_module).run(*arguments, enable_io_processing=False)
    except (RuntimeError, TypeError, IndexError, AssertionError):
        return {}
    return values


def _like(example: Any, array: np.ndarray) -> Any:
    torch = load_torch()
    if not isinstance(example, torch.Tensor):
        return array.item()
    return torch.view_as_complex(as_tensor(array)) if example.is_complex() else as_tensor(array).view(example.dtype)
