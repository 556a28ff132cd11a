"""Plays generated sessions on Runwire and on LangGraph's own servers, and compares the two."""
