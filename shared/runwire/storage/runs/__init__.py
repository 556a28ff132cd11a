"""A run's events and frames, its lease, and taking it from its owner."""
