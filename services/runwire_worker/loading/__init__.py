"""Finding a project's graphs, and importing them."""
