"""Imports MLIR into the program graph, through IREE's bindings.

The import is for one set of shapes and integer inputs. Indices, sizes and conditions are computed at once and loops are
unrolled, so only float arithmetic, and the movement of its results, becomes ops of the graph.
"""
