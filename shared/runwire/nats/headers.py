"""The headers that journals and fencing put on stored messages."""

from urllib.parse import quote

FORMAT = 3
"""The stored format that this release writes. It reads this one and all earlier ones."""

PUBLIC_FORMAT = 1
"""The format of the public event subjects. It stays, because users' own consumers read them."""

FORMAT_HEADER = "Runwire-Format"
AFTER_HEADER = "Runwire-After"
"""The sequence of the message before this one on its subject."""
WRITE_HEADER = "Runwire-Write"
"""A unique id of the write, which all its pieces share."""
PIECE_HEADER = "Runwire-Piece"
"""`2/3` on the second of three pieces. A write that fits in one message has none."""
KEY_HEADER = "Runwire-Key"
"""The key of the run or thread that the message belongs to."""
EPOCH_HEADER = "Runwire-Epoch"


def escape_header(name: str) -> str:
    """Make any id safe as a header value."""
    return quote(name, safe="")
