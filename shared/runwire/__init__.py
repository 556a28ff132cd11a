"""What all Runwire processes share. docs/explanation/architecture.md describes its layers."""
