"""Users' tables and files, turned into tidy DataFrames."""

from judgebudget.io.readers import read_comparisons, read_items, read_scores, read_systems

__all__ = ["read_comparisons", "read_items", "read_scores", "read_systems"]
