"""DuckDB over the files, while the sink may be writing."""

import glob
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from runwire.errors import SetupError
from runwire_analytics.files import files_of, read_progress
from runwire_analytics.rows import Row
from runwire_analytics.schema import SCHEMAS

# DuckDB opens a file more than once, and the sink may replace one of the newest in between.
_HELD_OPEN = 16

# Feedback on a run replaces the feedback before it.
_NEWEST_FIRST = (
    "row_number() OVER (PARTITION BY agent, thread_id, run_id, run_ended_at ORDER BY given_at DESC)"
)


class Tables:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def query(self, sql: str, parameters: Any = None) -> tuple[list[str], list[Row]]:
        if not sql.strip():
            raise SetupError("The query is empty.")
        try:
            result: Any = self._connection.sql(sql, params=parameters)
            if result is None:
                return [], []
            table = result.to_arrow_table()
        except duckdb.Error as error:
            raise SetupError(f"{error}\nThe tables are {', '.join(SCHEMAS)}.") from None
        columns = _distinct(table.column_names)
        return columns, table.rename_columns(columns).to_pylist()


def _distinct(names: list[str]) -> list[str]:
    """Make the names of the columns distinct. A join can give two of them one name."""
    return [
        f"{name}_{n}" if (n := names[:at].count(name)) else name for at, name in enumerate(names)
    ]


@contextmanager
def tables_in(folder: Path) -> Iterator[Tables]:
    if read_progress(folder) is None and not files_of(folder, "runs"):
        raise SetupError(f"No sink has written to {folder}. Name its folder with --dir.")
    with ExitStack() as exits:
        connection = exits.enter_context(duckdb.connect())
        connection.execute("SET TimeZone = 'UTC'")
        for table, schema in SCHEMAS.items():
            paths = sorted(files_of(folder, table), key=lambda path: -path.stat().st_mtime)
            newest = [exits.enter_context(path.open("rb")) for path in paths[:_HELD_OPEN]]
            sources = [f"/dev/fd/{file.fileno()}" for file in newest]
            sources += [glob.escape(str(path)) for path in paths[_HELD_OPEN:]]
            rows = connection.from_arrow(schema.empty_table())
            if sources:
                stored = connection.read_parquet(
                    sources, hive_partitioning=False, union_by_name=True
                )
                # Files of an older format lack some columns.
                missing = {
                    c: kind
                    for c, kind in zip(rows.columns, rows.types, strict=True)
                    if c not in stored.columns
                }
                rows = stored.project(
                    ", ".join(
                        f'CAST(NULL AS {missing[c]}) AS "{c}"' if c in missing else f'"{c}"'
                        for c in rows.columns
                    )
                )
            if table == "feedback":
                rows = (
                    rows.project(f"*, {_NEWEST_FIRST} AS n").filter("n = 1").project("* EXCLUDE n")
                )
            rows.project("*, CAST(run_ended_at AS DATE) AS day").create_view(table)
        yield Tables(connection)
