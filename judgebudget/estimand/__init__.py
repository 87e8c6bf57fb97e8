"""What is wanted from a model's predicted labels, and the error of sampling prompts."""
