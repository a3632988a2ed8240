"""Triton, for AMD and NVIDIA GPUs. It compiles without one."""
