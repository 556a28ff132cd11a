"""The Agent Client Protocol, for editors. This is a client of an edge, like any other."""
