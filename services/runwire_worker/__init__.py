"""The worker: runs agents and stores their events."""
