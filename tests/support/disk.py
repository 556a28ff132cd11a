"""Searches files on disk for a text, with the compression of NATS and of Runwire undone."""

import re
import zlib
from contextlib import suppress

_COMPRESSED_BLOCK, _STREAM_START, _CHECKSUM = b"cmp", b"\xff\x06\0\0", 8
_ZLIB_START = re.compile(rb"\x78[\x01\x5e\x9c]")


def files_with(folder, text):
    """The names of the files that hold a text, in any case."""
    needle = text.lower().encode()
    holders = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            if any(needle in data.lower() for data in _readings(path.read_bytes())):
                holders.append(str(path.relative_to(folder)))
    return holders


def _readings(data):
    data = _s2_stream(data) if data.startswith(_COMPRESSED_BLOCK) else data
    yield data
    for start in _ZLIB_START.finditer(data):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(memoryview(data)[start.start() :])


def _s2_stream(data):
    at, plain = data.index(_STREAM_START), bytearray()
    while at + 4 <= len(data) - _CHECKSUM:
        kind, length = data[at], int.from_bytes(data[at + 1 : at + 4], "little")
        body, at = data[at + 8 : at + 4 + length], at + 4 + length
        plain += _s2_block(body) if kind == 0 else body if kind == 1 else b""
    return bytes(plain)


def _s2_block(data):
    """S2 is Snappy, in which a copy with the offset 0 repeats the last offset."""
    at, plain, offset = next(n for n, byte in enumerate(data) if byte < 128) + 1, bytearray(), 0

    def number(size):
        nonlocal at
        at += size
        return int.from_bytes(data[at - size : at], "little")

    while at < len(data):
        tag = number(1)
        kind, length = tag & 3, tag >> 2
        if kind == 0:
            length = 1 + (number(length - 59) if length >= 60 else length)
            plain += data[at : at + length]
            at += length
            continue
        if kind == 1:
            new_offset, length = (tag & 0xE0) << 3 | number(1), length & 7
            if not new_offset and length >= 5:
                length = number(length - 4) + (4, 256, 65536)[length - 5]
            offset, length = new_offset or offset, length + 4
        else:
            offset, length = number(2 if kind == 2 else 4), length + 1
        pattern = plain[len(plain) - offset : len(plain) - offset + length]
        plain += (pattern * (length // len(pattern) + 1))[:length]
    return plain
