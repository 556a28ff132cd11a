"""The file of an archive, and its parts.

The file is gzip. Inside are the line `runwire archive N`, where N is the format, and then the
parts. Each is MessagePack, behind its length in eight bytes. They come in this order:

    Header, (ThreadPart, CheckpointPart*)*, AssistantPart*, CronPart*, ItemPart*, End

An `AgentPart` stands somewhere before the first part that belongs to its agent.

What the parts hold is in the format that NATS would hold it in, which the header names. So a later
release reads it with the same code as it reads an old stream.
"""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from runwire.errors import SetupError
from runwire.nats.headers import FORMAT

ARCHIVE_FORMAT = 1

_FIRST_LINE = re.compile(rb"runwire archive (\d+)\n")
_LENGTH_BYTES = 8
_LARGEST_PART = 1 << 32
_COMPRESSION = 3


class _Part(msgspec.Struct, frozen=True, kw_only=True):
    pass


class Header(_Part, frozen=True, kw_only=True, tag="header"):
    stored_format: int
    at: float
    """When the export began."""
    users: list[str]
    threads: list[str]
    """These two are what the export was told to select."""


class AgentPart(_Part, frozen=True, kw_only=True, tag="agent"):
    json: bytes


class ThreadPart(_Part, frozen=True, kw_only=True, tag="thread"):
    agent: str
    thread_id: str
    records: list[bytes]
    checkpoints: int
    """How many parts with its checkpoints follow."""
    checkpoint_bytes: int


class CheckpointPart(_Part, frozen=True, kw_only=True, tag="checkpoint"):
    seq: int
    """The thread's records, and later checkpoint records, refer to it by this."""
    data: bytes


class AssistantPart(_Part, frozen=True, kw_only=True, tag="assistant"):
    json: bytes


class CronPart(_Part, frozen=True, kw_only=True, tag="cron"):
    json: bytes


class ItemPart(_Part, frozen=True, kw_only=True, tag="item"):
    subject: str
    """The tokens after the prefix and the stream's name."""
    headers: dict[str, str]
    json: bytes


class End(_Part, frozen=True, kw_only=True, tag="end"):
    pass


Part = Header | AgentPart | ThreadPart | CheckpointPart | AssistantPart | CronPart | ItemPart | End

_decode = msgspec.msgpack.Decoder(Part).decode


def encode_part(part: Part) -> bytes:
    data = msgspec.msgpack.encode(part)
    return len(data).to_bytes(_LENGTH_BYTES) + data


@contextmanager
def writing(path: Path) -> Iterator[gzip.GzipFile]:
    """The file gets its name only once it is complete and on disk. Only its owner can read it."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    draft = Path(f"{target}.partial")
    try:
        if path.exists() and not _may_replace(path):
            raise SetupError(f"{path} exists, and is no archive. Name a file that may be replaced.")
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with gzip.GzipFile("", "wb", _COMPRESSION, file) as archive:
                archive.write(b"runwire archive %d\n" % ARCHIVE_FORMAT)
                yield archive
                archive.write(encode_part(End()))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _may_replace(path: Path) -> bool:
    """A device or a pipe has no size either."""
    return path.is_file() and (not path.stat().st_size or _format_of(path) is not None)


def _format_of(path: Path) -> int | None:
    try:
        with gzip.open(path) as archive:
            return int(match[1]) if (match := _FIRST_LINE.match(archive.readline(100))) else None
    except (OSError, EOFError, zlib.error):
        return None


def read_parts(file: IO[bytes], name: str) -> Iterator[Part]:
    """All parts but the end. Raises `SetupError`, at the latest when the checksum is read."""
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file) as archive:
            if (match := _FIRST_LINE.match(archive.readline(100))) is None:
                raise SetupError(f"{name} is no archive of `runwire export`.")
            _refuse_newer(name, int(match[1]), ARCHIVE_FORMAT)
            while not isinstance(part := _next_part(archive), End):
                if isinstance(part, Header):
                    _refuse_newer(name, part.stored_format, FORMAT)
                yield part
            if archive.read(1):
                raise ValueError("it goes on after its end")
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise SetupError(f"{name} is cut or damaged, or is no archive: {error}.") from None


def _next_part(archive: gzip.GzipFile) -> Part:
    if not 0 < (length := int.from_bytes(archive.read(_LENGTH_BYTES))) <= _LARGEST_PART:
        raise ValueError("a part is missing")
    part: Part = _decode(archive.read(length))
    return part


def _refuse_newer(name: str, found: int, known: int) -> None:
    if found > known:
        raise SetupError(
            f"{name} has format {found}, and this release of Runwire reads up to {known}."
            " Upgrade it."
        )
