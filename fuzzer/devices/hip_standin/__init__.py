"""A stand-in for libamdhip64.so, through which the real IREE runtime drives the emulator."""
