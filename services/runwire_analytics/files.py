"""The folder of Parquet files, and how far the sink has come.

New rows are merged into the last file of their day, which is replaced in one rename, until that
file is large. So there are no small files, and no reader ever meets a row twice. Each file names
the last run in it, and after a crash the sink leaves out what a file already holds.
"""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from runwire.errors import SetupError
from runwire_analytics.rows import Row
from runwire_analytics.schema import FORMAT_VERSION, SCHEMAS

_FULL_ROWS = 100_000
_FULL_BYTES = 4 << 20
_ROWS_AT_ONCE = 8192
_WHOSE = ("agent", "thread_id", "run_ended_at", "user_id")


class Place(NamedTuple):
    """Of a run's terminal event."""

    store: int
    """Rises when NATS has lost its data, and sequences begin again."""
    seq: int


class Gap(msgspec.Struct, frozen=True):
    noticed_at: str
    messages: int


class Progress(msgspec.Struct, kw_only=True):
    format: int
    store: int = 0
    seq: int | None = None
    write: str = ""
    """The id of the write at `seq`."""
    newest_end: int = 0
    known_until: int = 0
    """Runs that ended by then came from an earlier store."""
    gaps: list[Gap] = []


def _mark_of(kind: str) -> str:
    """What the names of a stream's files have that those of the first shard of events lack."""
    return "" if kind == "events" else f"-{kind}"


def read_progress(folder: Path, kind: str = "events") -> Progress | None:
    path = folder / f"_sink{_mark_of(kind)}.json"
    if not path.exists():
        return None
    try:
        progress = msgspec.json.decode(path.read_bytes(), type=Progress)
    except msgspec.DecodeError as error:
        raise SetupError(f"{path} is damaged ({error}). Restore it, or remove it.") from None
    if progress.format > FORMAT_VERSION:
        raise SetupError(
            f"{folder} holds format {progress.format}, and this release of Runwire reads up to"
            f" {FORMAT_VERSION}. Upgrade it."
        )
    return progress


def read_gaps(folder: Path) -> list[Gap]:
    shards = (path.stem.removeprefix("_sink-") for path in folder.glob("_sink-events-*.json"))
    every = [read_progress(folder, kind) for kind in ("events", *shards)]
    return [gap for progress in every if progress for gap in progress.gaps]


def save_progress(folder: Path, kind: str, progress: Progress) -> None:
    progress.format = FORMAT_VERSION
    target = folder / f"_sink{_mark_of(kind)}.json"
    _replace(folder, target, lambda path: path.write_bytes(msgspec.json.encode(progress)))


def files_of(folder: Path, table: str) -> list[Path]:
    return sorted((folder / table).glob("day=*/part-*.parquet"))


def add_rows(folder: Path, kind: str, table: str, rows: list[tuple[Place, Row]]) -> None:
    """`rows` are in the order of their places, and hold whole runs."""
    days: dict[int, list[tuple[Place, Row]]] = {}
    for placed in rows:
        days.setdefault(placed[1]["run_ended_at"] // 86_400_000, []).append(placed)
    for day, placed_rows in days.items():
        date = datetime.fromtimestamp(day * 86_400, UTC).date()
        _add_to_day(
            folder,
            folder / table / f"day={date}",
            f"part{_mark_of(kind)}{'_' if _mark_of(kind) else '-'}",
            SCHEMAS[table],
            placed_rows,
        )


def remove_rows(folder: Path, path: Path, pick: Callable[[pa.Table], list[bool]]) -> int:
    """`pick` is given the columns that say whose a row is. The file keeps its format and place."""
    with pq.ParquetFile(path) as file:
        names = [name for name in _WHOSE if name in file.schema_arrow.names]
        picked = pick(file.read(names, use_threads=False))
        if not any(picked):
            return 0
        kept = file.read(use_threads=False).filter([not goes for goes in picked])
    _replace(folder, path, lambda draft: pq.write_table(kept, draft, compression="zstd"))
    return sum(picked)


def _add_to_day(
    folder: Path, day: Path, stem: str, schema: pa.Schema, rows: list[tuple[Place, Row]]
) -> None:
    number, earlier = 0, None
    if last := max(day.glob(f"{stem}[0-9]*.parquet"), default=None):
        with pq.ParquetFile(last) as file:
            last_place = Place(*map(int, file.schema_arrow.metadata[b"runwire.place"].split()))
            rows = [placed for placed in rows if placed[0] > last_place]
            full = file.metadata.num_rows >= _FULL_ROWS or last.stat().st_size >= _FULL_BYTES
            full |= not file.schema_arrow.equals(
                schema
            )  # A file of an older format stays as it is.
            number = int(last.stem.removeprefix(stem)) + full
            earlier = None if full else last
    if not rows:
        return
    new = pa.Table.from_pylist([row for _, row in rows], schema)
    about = {"runwire.format": str(FORMAT_VERSION), "runwire.place": "{} {}".format(*rows[-1][0])}

    def write(path: Path) -> None:
        with pq.ParquetWriter(path, schema.with_metadata(about), compression="zstd") as writer:
            if earlier:
                with pq.ParquetFile(earlier) as file:
                    for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                        writer.write_batch(batch)
            writer.write_table(new)

    day.mkdir(parents=True, exist_ok=True)
    _replace(folder, day / f"{stem}{number:05}.parquet", write)


def _replace(folder: Path, target: Path, write: Callable[[Path], object]) -> None:
    draft = folder / "_draft"
    write(draft)
    _sync(draft)
    draft.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
