"""Reproducer export and summaries."""
