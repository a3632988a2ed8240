"""Devices turn an artifact and inputs into outputs or a failure."""
