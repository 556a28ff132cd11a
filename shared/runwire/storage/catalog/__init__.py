"""What a deployment offers: agents, assistants and crons."""
