"""A lock that keeps two processes from using the same data folder."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from runwire.errors import SetupError


@contextmanager
def lock_folder(folder: Path, command: str, flag: str) -> Iterator[None]:
    """Create a folder if need be, and lock it. The lock ends with the process."""
    with ExitStack() as exits:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = exits.enter_context((folder / "_lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"Another `{command}` uses {folder}. Stop it, or choose another {flag}."
            raise SetupError(message) from None
        except OSError as error:
            raise SetupError(f"Cannot keep data in {folder}: {error.strerror}.") from None
        yield
