"""Experiments that find where in IREE a bug is."""
