"""An emulator of AMD's CDNA and RDNA GPUs that runs shipped code objects. See docs/emulator.md."""
