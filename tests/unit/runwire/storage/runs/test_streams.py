"""Cutting lines into writes."""

from runwire.storage.runs.streams import pack


def test_only_a_line_above_the_limit_makes_a_longer_write():
    lines = [b"a\n", b"bb\n", b"c" * 20 + b"\n", b"dddd\n", b"e\n"]
    assert list(pack(b"".join(lines), 5)) == [b"a\nbb\n", *lines[2:]]
