"""Prints a program as Triton kernels."""
