"""Judges a user's own program."""
