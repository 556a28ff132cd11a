"""The code that all Runwire processes share. docs/architecture.md describes its layers."""
