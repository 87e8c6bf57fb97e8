"""Users' files and tools' logs, opened and checked one at a time, and what a score is about."""
