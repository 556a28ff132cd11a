"""Measurements, and their tables."""

import statistics
from collections import defaultdict

median = statistics.median


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values):
    ends = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + ends


def percentile(values, share):
    return sorted(values)[int(share * (len(values) - 1))]


def samples():
    """By measure, and then by server."""
    return defaultdict(lambda: defaultdict(list))


class Report:
    def __init__(self, out):
        self.missed = []
        self._out = out

    def table(self, *heads):
        self._print("")
        self.row(*heads)
        self._print("|" + "---|" * len(heads))

    def row(self, *cells):
        shown = (spread(cell) if isinstance(cell, list) else cell for cell in cells)
        self._print(f"| {' | '.join(shown)} |")

    def judged(self, title, *cells, value, most=None, least=None):
        """A row that ends with its value and that value's target."""
        target = f"at most {most:,}" if least is None else f"at least {least:,}"
        if not (value <= most if least is None else value >= least):
            self.missed.append(title)
            target += ": **missed**"
        self.row(title, *cells, number(value), target)

    def _print(self, line):
        print(line, file=self._out, flush=True)
