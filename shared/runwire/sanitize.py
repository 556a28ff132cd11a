"""Text from a model, a tool or a user, made safe to print."""

import re
from typing import Any

import msgspec

# Controls other than tab and line feed, and the marks that reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_encode = msgspec.json.Encoder(decimal_format="number").encode


def sanitize(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = sanitize(" ".join(text[: 4 * width].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def json_line(value: Any) -> str:
    """Encode a value as one line of JSON, with every control character escaped."""
    text = _encode(value).decode()
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
