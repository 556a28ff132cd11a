"""Describes a byte string by what it shares with earlier ones, and builds it again."""
