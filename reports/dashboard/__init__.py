"""The triage dashboard: a Flask application over the database, and the same pages as files."""
