"""Judges a user's program one dispatch at a time, each on the values that were really computed before it."""
