"""Laplace and NUTS, with no knowledge of any one model."""
