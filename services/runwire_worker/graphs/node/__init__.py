"""JavaScript graphs. A Node process runs them, and `remote.py` gives them LangGraph's Python API.

So one session class, one checkpointer and one set of stream modes serve both languages.
"""
