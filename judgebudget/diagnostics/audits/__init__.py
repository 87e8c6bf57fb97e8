"""The judges beside a reference, their biases, and the prompts."""
