"""Reduces MLIR as it is, in any dialect, where there is no graph or the graph's own print does not fail."""
