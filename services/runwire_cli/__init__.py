"""The `runwire` command."""
