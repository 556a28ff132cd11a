"""The index of threads: a SQLite file that each edge derives from the thread log."""
