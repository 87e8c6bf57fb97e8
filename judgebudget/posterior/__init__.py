"""The posterior contract: write it, read it."""

from judgebudget.posterior.gaussian import Gaussian
from judgebudget.posterior.read import assumptions, load_posterior

__all__ = ["Gaussian", "assumptions", "load_posterior"]
