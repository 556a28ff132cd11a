"""All access to NATS."""
