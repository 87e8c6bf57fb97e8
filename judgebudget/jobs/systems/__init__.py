"""How good each system is, and whether the new one is worse."""
