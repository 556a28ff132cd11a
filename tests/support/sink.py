"""The analytics sink, and the rows that it has written."""

from runwire_analytics import files
from runwire_analytics.query import tables_in
from tests.support.processes import eventually


async def start_sink(stack, folder, *flags, **how):
    sink = stack.keep(stack.runwire("analytics", "sink", "--dir", folder, *flags, **how))
    await sink.says("Sink writes")
    return sink


def rows(folder, sql):
    with tables_in(folder) as tables:
        return [tuple(row.values()) for row in tables.query(sql)[1]]


async def holds(folder, runs):
    await eventually(lambda: files.files_of(folder, "runs"))
    await eventually(lambda: rows(folder, "SELECT count(*) FROM runs")[0][0] >= runs, 60)
