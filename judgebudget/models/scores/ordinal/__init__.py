"""The ordinal likelihood, for grades and for scores that pile up at an end of their scale."""
