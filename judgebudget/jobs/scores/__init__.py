"""Each item's score, and where further calls should go."""
