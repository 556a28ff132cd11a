"""Runwire's own API, for AG-UI clients."""
