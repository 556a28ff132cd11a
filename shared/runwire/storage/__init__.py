"""How threads, events, leases and agents are kept in NATS. docs/nats.md lists the streams."""
