"""Whether a fit, its judges and its prompts deserve belief."""
