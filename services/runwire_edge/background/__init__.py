"""What an edge does with no HTTP client waiting: crons, webhooks, and the requests of graphs."""
