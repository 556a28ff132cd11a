"""The worker: the process that runs agents and stores their events."""
