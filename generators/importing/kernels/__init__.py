"""Makes one of IREE's kernels callable alone, and says what it computes as an ordinary function."""
