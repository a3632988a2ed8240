"""The reference, allowed sets, numeric contracts and the verdict on an output. Starts no process."""
