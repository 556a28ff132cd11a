"""Building blocks on NATS and JetStream. Nothing here knows of threads or runs."""
