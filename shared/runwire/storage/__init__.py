"""How threads, events and leases are kept in NATS. docs/reference/nats.md lists the streams."""
