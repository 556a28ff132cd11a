"""What every API shares: the route table, authentication, options, errors and OpenAPI."""
