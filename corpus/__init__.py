"""Cases, failure signatures, findings and the SQLite store."""
