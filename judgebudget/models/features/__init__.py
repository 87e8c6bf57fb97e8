"""What is known of the items before any call: groups, numbers, embeddings and texts."""
