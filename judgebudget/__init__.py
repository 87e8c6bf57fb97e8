"""Bayesian scores and rankings from LLM judges, and where the next dollar should go."""

import pkgutil

import lazy_loader

__version__ = "0.1.0"

# The names of __init__.pyi load on first use, so that the import and `--help` cost nothing.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted(set(_names) - {module.name for module in pkgutil.iter_modules(__path__)})
