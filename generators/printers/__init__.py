"""Printers: the only code that turns programs into text."""
