"""Compilers turn source into an artifact or a failure."""
