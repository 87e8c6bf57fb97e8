"""The normal likelihood, for continuous scores away from the ends of their scale."""
