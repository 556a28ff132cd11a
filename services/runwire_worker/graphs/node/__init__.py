"""JavaScript graphs. A Node process runs them, and `child/` has the code of that process."""
