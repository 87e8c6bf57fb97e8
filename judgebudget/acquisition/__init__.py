"""Comparisons: which items are in the top k, and which pair to ask about next."""

from judgebudget.acquisition.membership import expected_recall, top_k, win_rates
from judgebudget.acquisition.pairs import next_pairs

__all__ = ["expected_recall", "next_pairs", "top_k", "win_rates"]
