"""Decides how a graph goes on after an answer, a takeover or a deploy. No I/O."""
