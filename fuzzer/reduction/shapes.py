"""Passes that shrink shapes. Inputs are cropped to match, so a wrong element stays wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...corpus.case import Case
from ...generators.axes import axis_classes, axis_labels
from ...generators.graph import Node, Value
from ...generators.program import mapped
from .subject import Subject

# Vector code changes at powers of two, and a tail begins just past one.
_TELLING_SIZES = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256)

Window = int | slice
"""What is kept of a class of axes. One index removes the axis."""


class _Axes:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        program = subject.program
        self.classes = axis_classes(program.inputs, program.nodes)
        self.sizes = {
            each: size
            for value, classes in self.classes.items()
            for each, size in zip(classes, subject.arrays[value].shape, strict=True)
        }
        self.reduced = {
            each
            for node in program.nodes
            for value, letters in zip(node.operands, axis_labels(node).operands, strict=True)
            for each, letter in zip(self.classes[value], letters, strict=True)
            if letter not in axis_labels(node).result
        }
        spot = subject.wrong
        self.witness = dict(zip(self.classes[program.results[spot.result]], spot.index, strict=True)) if spot else {}

    def around_witness(self, axes: int, length: int) -> slice:
        start = min(self.witness.get(axes, 0) // length * length, self.sizes[axes] - length)
        return slice(start, start + length)

    def cropped(self, windows: Mapping[int, Window], stay_dynamic: bool = False) -> Case | None:
        subject = self._subject
        changed: dict[Value, Value] = {}
        arrays = {}
        for value, classes in self.classes.items():
            array = subject.arrays[value][*(windows.get(each, slice(None)) for each in classes), ...]
            kept = [
                (each, dim) for each, dim in zip(classes, value.shape, strict=True) if not self._goes(each, windows)
            ]
            shape = tuple(
                dim if isinstance(dim, str) and (stay_dynamic or each not in windows) else size
                for (each, dim), size in zip(kept, array.shape, strict=True)
            )
            changed[value] = replace(value, type=replace(value.type, shape=shape))
            arrays[changed[value]] = array
        nodes = [mapped(self._without_axes(node, windows), changed.__getitem__) for node in subject.program.nodes]
        return subject.edited(nodes, [changed[each] for each in subject.program.results], arrays)

    @staticmethod
    def _goes(axes: int, windows: Mapping[int, Window]) -> bool:
        return isinstance(windows.get(axes), int)

    def _without_axes(self, node: Node, windows: Mapping[int, Window]) -> Node:
        """Rewrites the attributes that name axes."""
        labels, attributes = axis_labels(node), node.attributes
        gone = {
            letter
            for value, letters in zip(node.operands, labels.operands, strict=True)
            for each, letter in zip(self.classes[value], letters, strict=True)
            if self._goes(each, windows)
        }
        if attributes.equation:
            attributes = replace(attributes, equation="".join(c for c in attributes.equation if c not in gone))
        if attributes.axes:
            left = [letter for letter in labels.operands[0] if letter not in gone]
            attributes = replace(attributes, axes=tuple(at for at, c in enumerate(left) if c not in labels.result))
        return replace(node, attributes=attributes)


def crop_to_one_element(subject: Subject) -> Iterator[Case | None]:
    axes = _Axes(subject)
    parallel = {each: axes.witness.get(each, 0) for each in axes.sizes if each not in axes.reduced}
    yield axes.cropped({**parallel, **dict.fromkeys(axes.reduced, slice(1))})
    yield axes.cropped(parallel)


def drop_axes(subject: Subject) -> Iterator[Case | None]:
    axes = _Axes(subject)
    yield from (axes.cropped({each: axes.witness.get(each, 0)}) for each in axes.sizes)


def shorten_axes(subject: Subject) -> Iterator[Case | None]:
    """A dynamic axis is made static if it can be, and else given a shorter input."""
    axes = _Axes(subject)
    for stay_dynamic in (False, True):
        for each, size in axes.sizes.items():
            for length in (*(length for length in _TELLING_SIZES if length < size), size):
                yield axes.cropped({each: axes.around_witness(each, length)}, stay_dynamic)
                if subject.wrong and each in axes.reduced:
                    yield axes.cropped({each: slice(size - length, size)}, stay_dynamic)
            if subject.wrong and each in axes.reduced and size > 1:
                yield axes.cropped({each: slice(size // 2, size)}, stay_dynamic)
