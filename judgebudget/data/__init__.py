"""Users' tables and files, turned into tidy DataFrames."""

from judgebudget.data.readers import read_comparisons, read_items, read_scores

__all__ = ["read_comparisons", "read_items", "read_scores"]
