"""Ops that are printed as an op of their own, on tensors."""

from collections.abc import Callable

import numpy as np

from ..graph import ops
from ..graph.axes import WINDOWS, axis_labels, outer_order
from ..graph.nodes import Node, Spelling, TensorType
from ..graph.ops import Form, Op
from . import mlir_order
from .mlir_bodies import RESULT_NUMBERS, application, has_body, initial_value
from .mlir_writer import Writer, affine_map, literal, tensor

_NAMED = {
    "k,k->": "linalg.dot",
    "k,kn->n": "linalg.vecmat",
    "mk,k->m": "linalg.matvec",
    "mk,kn->mn": "linalg.matmul",
    "bmk,bkn->bmn": "linalg.batch_matmul",
    "mkac,nkbc->mnab": "linalg.mmt4d",
    "xmkac,xnkbc->xmnab": "linalg.batch_mmt4d",
    "nWc,jcf->nwf": "linalg.conv_1d_nwc_wcf",
    "ncW,fcj->nfw": "linalg.conv_1d_ncw_fcw",
    "nHWc,ijcf->nhwf": "linalg.conv_2d_nhwc_hwcf",
    "nHWc,fijc->nhwf": "linalg.conv_2d_nhwc_fhwc",
    "nHWgc,gfijc->nhwgf": "linalg.conv_2d_nhwgc_gfhwc",
    "ngcHW,gfcij->ngfhw": "linalg.conv_2d_ngchw_gfchw",
    "ncHW,fcij->nfhw": "linalg.conv_2d_nchw_fchw",
    "nHWc,ijc->nhwc": "linalg.depthwise_conv_2d_nhwc_hwc",
    "nHWc->nhwc": "linalg.pooling_nhwc_",
    "ncHW->nchw": "linalg.pooling_nchw_",
}
# A constant with more elements than this is printed as hexadecimal bytes.
_LISTED_ELEMENTS = 16


def has_own_op(node: Node) -> bool:
    """If not, it is printed as the body of a `linalg.generic`, or as its expansion."""
    if node.op.form in (Form.MATMUL, Form.CONV, Form.POOL):
        is_wanted = node.spelling is Spelling.PLAIN or node.op.form is Form.POOL
        return is_wanted and node.attributes.equation in _NAMED
    if node.op.form in (Form.NORMALISE, Form.QUANTISED_MATMUL):
        return bool(node.op.mlir) and node.spelling is Spelling.PLAIN
    if node.op is ops.CONSTANT:
        return True
    return node.op is not ops.UNFOLD and (node.spelling is Spelling.PLAIN or not has_body(node))


def write_own_op(writer: Writer, node: Node) -> str:
    return _WRITERS.get(node.op, _WRITERS.get(node.op.form, _elementwise))(writer, node)


def _constant(writer: Writer, node: Node) -> str:
    result, bits = node.result.type, node.attributes.bits or 0
    if node.attributes.cycle is None:
        if node.spelling is Spelling.GENERIC or result.symbols:
            return writer.filled(result, bits)
        return writer.define(f"arith.constant dense<{literal(result.element, bits)}> : {tensor(result)}")
    patterns = node.constant_value({}).view(result.element.bits_dtype)
    weights = f"{_weights(writer, node, patterns)} : {tensor(result)}"
    if not node.attributes.is_global:
        return writer.define(f"arith.constant {weights}")
    name = f"weights{len(writer.globals)}"
    # Without that policy it would be a constant again at once. Only the generic form parses on every release.
    writer.globals.append(
        f'"util.global"() <{{sym_name = "{name}", sym_visibility = "private", type = {tensor(result)},'
        f" inlining_policy = #util.inline.never, initial_value = {weights}}}> : () -> ()"
    )
    return writer.define(f"util.global.load @{name} : {tensor(result)}")


def _weights(writer: Writer, node: Node, patterns: np.ndarray) -> str:
    if node.spelling is Spelling.GENERIC:
        writer.resources.append(patterns.tobytes())
        return f"dense_resource<blob{len(writer.resources) - 1}>"

    def listed(part: np.ndarray) -> str:
        return f"[{', '.join(map(listed, part))}]" if part.ndim else literal(node.result.element, int(part))

    text = listed(patterns) if patterns.size <= _LISTED_ELEMENTS else f'"0x{patterns.tobytes().hex().upper()}"'
    return f"dense<{text}>"


def _elementwise(writer: Writer, node: Node) -> str:
    text = application(node, [writer.name(each) for each in node.operands], lambda value: tensor(value.type))
    number = RESULT_NUMBERS.get(node.op, "")
    return writer.define(text, results=1 + bool(number)) + number


def _reduce(writer: Writer, node: Node) -> str:
    combiner, element = node.op.combiner, node.result.format
    assert combiner is not None
    return writer.define(
        f"linalg.reduce ins({writer.typed(node.operands)}) {writer.outs(node.result.type, initial_value(writer, node))}"
        f" dimensions = {list(node.attributes.axes or ())}",
        f"  (%x: {element}, %out: {element}) {{",
        f"    %r = {combiner.mlir} %x, %out : {element}",
        f"    linalg.yield %r : {element}",
        "  }",
    )


def _named(writer: Writer, node: Node) -> str:
    given, result = node.attributes, node.result.type
    name, ins = _NAMED[given.equation or ""], writer.typed(node.operands[:2])
    rank = sum(each in WINDOWS for each in given.equation or "")
    if node.op.form is Form.POOL:
        name += "sum" if node.op is ops.POOL_SUM else "max"
        window = TensorType((given.window or 1,) * rank, result.element)
        ins = ins.replace(" :", f", {writer.empty(window)} :") + f", {tensor(window)}"
    if rank:
        dilations, strides = (f"dense<{each or 1}> : tensor<{rank}xi64>" for each in (given.dilation, given.step))
        name += f" {{dilations = {dilations}, strides = {strides}}}"
    return writer.define(f"{name} ins({ins}) {writer.outs(result, initial_value(writer, node))} -> {tensor(result)}")


def _quantised_matmul(writer: Writer, node: Node) -> str:
    matrices, zero_points, result = node.operands[:2], node.operands[2:], node.result.type
    names = ", ".join((*map(writer.name, matrices), *map(writer.extracted, zero_points)))
    types = ", ".join((*(tensor(each.type) for each in matrices), *(each.element.name for each in zero_points)))
    outs = writer.outs(result, initial_value(writer, node))
    return writer.define(f"{node.op.mlir} ins({names} : {types}) {outs} -> {tensor(result)}")


def _softmax(writer: Writer, node: Node) -> str:
    result = node.result.type
    operands = f"ins({writer.typed(node.operands)}) {writer.outs(result)}"
    return writer.define(f"linalg.softmax dimension({node.axis}) {operands} -> {tensor(result)}")


def _attention(writer: Writer, node: Node) -> str:
    """In the generic form, which has stayed the same while the op's own syntax changed."""
    labels, result, scale = axis_labels(node), node.result.type, node.operands[3]
    loops = "".join(each for each in labels.result if each not in "mn") + "mksn"
    maps = ", ".join(affine_map(loops, each) for each in (*labels.operands, labels.result))
    names = [writer.extracted(each) if at == 3 else writer.name(each) for at, each in enumerate(node.operands)]
    types = [scale.element.name if at == 3 else tensor(each.type) for at, each in enumerate(node.operands)]
    return writer.define(
        f'"{node.op.mlir}"({", ".join(names)}, {writer.empty(result)}) <{{indexing_maps = [{maps}]}}> ({{',
        "^bb0(%score: f32):",
        "  iree_linalg_ext.yield %score : f32",
        f"}}) : ({', '.join(types)}, {tensor(result)}) -> {tensor(result)}",
    )


def _view(writer: Writer, node: Node) -> str:
    axes = f"{'permutation' if node.op is ops.TRANSPOSE else 'dimensions'} = {list(node.attributes.axes or ())}"
    return writer.define(f"{node.op.mlir} ins({writer.typed(node.operands)}) {writer.outs(node.result.type)} {axes}")


def _reshape(writer: Writer, node: Node) -> str:
    (source,), result = node.operands, node.result.type
    if node.spelling is Spelling.GENERIC and not result.symbols:
        of_shape = f"tensor<{result.rank}xindex>"
        shape = writer.define(f"arith.constant dense<{list(result.shape)}> : {of_shape}")
        types = f"({tensor(source.type)}, {of_shape}) -> {tensor(result)}"
        return writer.define(f"tensor.reshape {writer.name(source)}({shape}) : {types}")
    groups = [[axis] for axis in range(max(source.type.rank, result.rank))]
    groups[node.axis] += groups.pop(node.axis + 1)
    types = f"{tensor(source.type)} into {tensor(result)}"
    if result.rank < source.type.rank:
        return writer.define(f"tensor.collapse_shape {writer.name(source)} {groups} : {types}")
    sizes = ", ".join(map(writer.size, result.shape))
    return writer.define(f"tensor.expand_shape {writer.name(source)} {groups} output_shape [{sizes}] : {types}")


def _on_axis(node: Node, rank: int, there: object, elsewhere: int) -> str:
    return f"[{', '.join(str(there if axis == node.axis else elsewhere) for axis in range(rank))}]"


def _region(writer: Writer, node: Node, part: TensorType, start: object) -> str:
    """Offsets, sizes and strides."""
    sizes = ", ".join(map(writer.size, part.shape))
    return f"{_on_axis(node, part.rank, start, 0)} [{sizes}] {_on_axis(node, part.rank, node.attributes.step or 1, 1)}"


def _extract_slice(writer: Writer, node: Node, part: TensorType, start: object) -> str:
    source, region = node.operands[0], _region(writer, node, part, start)
    types = f"{tensor(source.type)} to {tensor(node.result.type)}"
    return writer.define(f"tensor.extract_slice {writer.name(source)}{region} : {types}")


def _insert(writer: Writer, node: Node) -> str:
    whole, part = node.operands
    into = f"{writer.name(whole)}{_region(writer, node, part.type, node.region.start)}"
    types = f"{tensor(part.type)} into {tensor(whole.type)}"
    return writer.define(f"{node.op.mlir} {writer.name(part)} into {into} : {types}")


def _concat(writer: Writer, node: Node) -> str:
    names, _, types = writer.typed(node.operands).partition(" : ")
    return writer.define(f"{node.op.mlir} dim({node.axis}) {names} : ({types}) -> {tensor(node.result.type)}")


def _pad(writer: Writer, node: Node) -> str:
    (source,), result = node.operands, node.result.type
    low, high = (_on_axis(node, result.rank, each, 0) for each in node.padding)
    padding = writer.scalar(result.element, node.attributes.bits or 0)
    return writer.define(
        f"{node.op.mlir} {writer.name(source)} low{low} high{high} {{",
        f"^bb0({', '.join(f'%i{axis}: index' for axis in range(result.rank))}):",
        f"  tensor.yield {padding} : {result.element}",
        f"}} : {tensor(source.type)} to {tensor(result)}",
    )


def _pack(writer: Writer, node: Node) -> str:
    """And unpack."""
    (source,), result, axes = node.operands, node.result.type, node.attributes.axes or ()
    plain, packed = (source.type, result) if node.op is ops.PACK else (result, source.type)
    tiles, order, words = packed.shape[plain.rank :], outer_order(plain.rank, axes), [writer.name(source)]
    is_ragged = any(int(plain.shape[axis]) % int(tile) for axis, tile in zip(axes, tiles, strict=True))
    # Data tiling gives a padding value whether it is needed or not.
    if node.op is ops.PACK and (is_ragged or node.spelling is not Spelling.PLAIN):
        words.append(f"padding_value({writer.scalar(result.element, node.attributes.bits or 0)} : {result.element})")
    if order != sorted(order):
        words.append(f"outer_dims_perm = {order}")
    words.append(f"inner_dims_pos = {list(axes)} inner_tiles = {list(tiles)} into {writer.empty(result)}")
    return writer.define(f"{node.op.mlir} {' '.join(words)} : {tensor(source.type)} -> {tensor(result)}")


def _reinterpret(writer: Writer, node: Node) -> str:
    (source,), result = node.operands, node.result.type
    sizes = f"{{{', '.join(map(writer.size, result.symbols))}}}" if result.symbols else ""
    return writer.define(
        f"{node.op.mlir} {writer.name(source)} : {tensor(source.type)}{sizes} -> {tensor(result)}{sizes}"
    )


def _gather(writer: Writer, node: Node) -> str:
    (data, indices), result = node.operands, node.result.type
    if node.spelling is Spelling.PLAIN and not indices.shape:
        start = writer.define(f"arith.index_cast {writer.extracted(indices)} : {indices.element} to index")
        return _extract_slice(writer, node, data.type.resized(node.axis, 1), start)
    if node.spelling is Spelling.PLAIN and node.axis == 0:
        operands = f"ins({writer.typed(node.operands)}) {writer.outs(result)}"
        return writer.define(f"{node.op.mlir} dimension_map = [0] {operands} -> {tensor(result)}")
    labels = axis_labels(node)
    at = ", ".join(f"%i{labels.result.index(e)}" if e in labels.result else "%picked" for e in labels.operands[0])
    body = [
        *(f"%i{axis} = linalg.index {axis} : index" for axis, each in enumerate(labels.result) if each != "z"),
        f"%picked = arith.index_cast %x0 : {indices.element} to index",
        f"%r = tensor.extract {writer.name(data)}[{at}] : {tensor(data.type)}",
        f"linalg.yield %r : {result.element}",
    ]
    picks = [(writer.name(indices), indices.type, labels.operands[1])]
    return writer.generic(labels.result, picks, [(writer.empty(result), result)], labels.result, body)


def _scatter(writer: Writer, node: Node) -> str:
    (data, indices, rows), element = node.operands, node.result.element
    # Saying less than is true is always allowed, and takes another path.
    unique = str(node.spelling is Spelling.PLAIN).lower()
    return writer.define(
        f"{node.op.mlir} dimension_map = [0] unique_indices({unique})"
        f" ins({writer.typed([rows, indices])}) {writer.outs(data.type, writer.name(data))} {{",
        f"^bb0(%new: {element}, %old: {element}):",
        f"  iree_linalg_ext.yield %new : {element}",
        f"}} -> {tensor(data.type)}",
    )


_WRITERS: dict[Op | Form, Callable[[Writer, Node], str]] = {
    Form.CONSTANT: _constant,
    Form.REDUCE: _reduce,
    Form.ARGMAX: mlir_order.write_argmax,
    **dict.fromkeys((Form.MATMUL, Form.CONV, Form.POOL), _named),
    Form.ATTENTION: _attention,
    ops.SOFTMAX: _softmax,
    **dict.fromkeys((ops.TRANSPOSE, ops.BROADCAST), _view),
    ops.RESHAPE: _reshape,
    ops.SLICE: lambda writer, node: _extract_slice(writer, node, node.result.type, node.region.start),
    ops.INSERT: _insert,
    ops.CONCAT: _concat,
    ops.PAD: _pad,
    ops.GATHER: _gather,
    ops.SCATTER: _scatter,
    Form.QUANTISED_MATMUL: _quantised_matmul,
    Form.REINTERPRET: _reinterpret,
    **dict.fromkeys((ops.PACK, ops.UNPACK), _pack),
    **dict.fromkeys((ops.SORT, ops.ARGSORT), mlir_order.write_sort),
    **dict.fromkeys((ops.TOP_K, ops.TOP_K_INDICES), mlir_order.write_top_k),
    Form.SCAN: mlir_order.write_scan,
}
