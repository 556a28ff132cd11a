"""Taking runs from the queue, and carrying each from its claim to its end."""
