"""What a run leaves for others to read: webhooks, feedback and token usage."""
