"""Exports a deployment's data to one file, and restores it from there."""
