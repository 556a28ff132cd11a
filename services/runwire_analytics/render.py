"""Rows and reports, for a terminal and as a page."""

from decimal import Decimal
from html import escape
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runwire.sanitize import sanitize
from runwire_analytics.report import Report, Section
from runwire_analytics.rows import Row

_NOTHING = "Nothing in this period."
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { overflow-wrap: break-word; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.3rem } h2 { font-size: 1.05rem; margin: 2rem 0 .5rem }
section { overflow-x: auto } table { width: 100%; border-collapse: collapse }
th, td { padding: .3rem .6rem; text-align: left; border-bottom: 1px solid #8884 }
th { font-size: .8rem; opacity: .75 } td { white-space: nowrap }
.n { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.chart { width: 30% } svg { display: block; width: 100%; min-width: 6rem; height: .9rem }
rect { fill: #4f6bed } .warning { padding: .5rem; border-left: 4px solid #d97706 }
"""


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _rounded(column: str, value: Any) -> str:
    if _is_number(value):
        digits = 4 if column.endswith("_usd") else 2 if column.endswith("_score") else 1
        return f"{value:,}" if isinstance(value, int) else f"{value:,.{digits}f}"
    if value is None:
        return "unknown" if column.endswith("_usd") else ""
    return str(value)


def _numeric(columns: list[str], rows: list[Row]) -> set[str]:
    return {column for column in columns if any(_is_number(row[column]) for row in rows)}


def _console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=100_000)


def print_rows(columns: list[str], rows: list[Row], *, exact: bool = True) -> None:
    table, numeric = Table(box=box.SIMPLE_HEAD, show_edge=False), _numeric(columns, rows)
    for name in columns:
        side: Any = "right" if name in numeric else "left"
        table.add_column(Text(sanitize(name)), justify=side, overflow="fold")
    for row in rows:
        cells = (("" if v is None else str(v)) if exact else _rounded(c, v) for c, v in row.items())
        table.add_row(*(Text(sanitize(cell)) for cell in cells))
    _console().print(table)


def print_report(report: Report) -> None:
    console = _console()
    console.print(Text(sanitize(report.title)), style="bold")
    for warning in report.warnings:
        console.print(Text(sanitize(warning)), style="yellow")
    for section in report.sections:
        console.print(f"\n{section.title}", style="bold")
        if section.rows:
            print_rows(section.columns, section.rows, exact=False)
            if section.note:
                console.print(section.note)
        else:
            console.print(_NOTHING)


def report_page(report: Report) -> str:
    """The report as one HTML page, which has no script and loads nothing."""
    warnings = "".join(f'<p class="warning">{escape(text)}</p>' for text in report.warnings)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Runwire report</title><style>{_STYLE}</style><h1>{escape(report.title)}</h1>"
        f"{warnings}{''.join(map(_section, report.sections))}</html>\n"
    )


def _section(section: Section) -> str:
    heading = f"<h2>{escape(section.title)}</h2>"
    if not section.rows:
        return f"{heading}<p>{_NOTHING}</p>"
    numeric = _numeric(section.columns, section.rows)
    longest = max(row[section.charted] or 0 for row in section.rows) or 1
    longest = 100 if section.charted.endswith("percent") else longest

    def cell(tag: str, column: str, text: str) -> str:
        return f'<{tag} class="{"n" if column in numeric else "t"}">{escape(text)}</{tag}>'

    def line(row: Row) -> str:
        cells = "".join(
            cell("td", column, _rounded(column, value)) for column, value in row.items()
        )
        width = max(0, 100 * (row[section.charted] or 0) / longest)
        bar = f'<svg aria-hidden="true"><rect width="{width:.1f}%" height="100%" rx="2"/></svg>'
        return f'<tr>{cells}<td class="chart">{bar}</td></tr>'

    head = "".join(cell("th", name, name.replace("_", " ")) for name in section.columns)
    head += cell("th", "", section.charted.replace("_", " "))
    body = "".join(map(line, section.rows))
    note = f"<p>{escape(section.note)}</p>" if section.note else ""
    return f'{heading}{note}<section tabindex="0"><table><tr>{head}</tr>{body}</table></section>'
