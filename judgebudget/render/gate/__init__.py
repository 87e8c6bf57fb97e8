"""What is said of a gate's checks."""
