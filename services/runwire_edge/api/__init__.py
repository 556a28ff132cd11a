"""The HTTP layer. Each API is a folder of routes, and the other modules serve them all."""
