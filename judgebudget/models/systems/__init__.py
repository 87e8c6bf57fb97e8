"""Each system's mean score as the reference would give it, from cheap judges and a few labels."""
