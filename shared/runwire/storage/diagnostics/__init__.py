"""What admins can learn about a run afterwards: why it failed, and what its models were sent."""
