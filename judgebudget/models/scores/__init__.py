"""The score model: its data, its PyMC definition and its nested Laplace fit."""
