"""The comparison model: its data, its PyMC definition and its Laplace fit."""
