"""Spans and metrics for agents, model calls and tool calls."""
