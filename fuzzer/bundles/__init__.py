"""Compiled cases in one file, to be run on a machine that has a GPU and no compiler."""
