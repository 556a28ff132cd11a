"""What the model and the tools did in a thread, in files that outlive any process."""

import hashlib
import json
import os


class Ledger:
    def __init__(self, folder, thread_id):
        self._path = folder / hashlib.sha256(thread_id.encode()).hexdigest()[:24]

    def note(self, kind, **details):
        """A kill can cut a write short. So each line has its own start, and a mark at its end."""
        entry = {"kind": kind, "pid": os.getpid(), "worker": os.getppid(), **details}
        with self._path.open("ab", buffering=0) as file:
            file.write(f"\n{json.dumps(entry)}\t".encode())

    def read(self, kind=None):
        lines = self._path.read_text().split("\n") if self._path.exists() else []
        lines = [line for line in lines if line.endswith("\t")]
        return [entry for entry in map(json.loads, lines) if kind in (None, entry["kind"])]

    def open(self, gate):
        self._path.with_suffix(f".{gate}").touch()

    def is_open(self, gate):
        return self._path.with_suffix(f".{gate}").exists()
