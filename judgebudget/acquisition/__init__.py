"""Which question to ask next: the pairs to compare, and the answers to label."""

from judgebudget.acquisition.labels import next_labels
from judgebudget.acquisition.pairs import next_pairs

__all__ = ["next_labels", "next_pairs"]
