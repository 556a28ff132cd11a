"""The chart of docs/explanation/performance.md: CPU by part, beside the peer and the bare graph."""

from bench.figures import median, number

COLOURS = {
    "worker": "#0f766e",
    "edge": "#4fb8a9",
    "nats-server": "#a9ddd5",
    "peer": "#b8743a",
    "bare": "#9aa5ac",
}
BARS = {"Runwire": ("worker", "edge", "nats-server"), "Peer": ("peer",), "Bare graph": ("bare",)}
LEFT, WIDTH = 110, 500


def draw(parts):
    shapes, y = [], 24
    for number_of_part, name in enumerate(BARS["Runwire"]):
        x = LEFT + 100 * number_of_part
        shapes += [box(x, y - 11, 13, name), text(x + 18, y, name)]
    for title, series in parts.items():
        y += 32
        shapes.append(text(16, y, title, "bold"))
        totals = {bar: sum(median(series[name]) for name in names) for bar, names in BARS.items()}
        for bar, names in BARS.items():
            x, y = LEFT, y + 19
            for name in names:
                width = WIDTH * median(series[name]) / max(totals.values())
                shapes.append(box(x, y - 11, width, name))
                x += width
            shapes += [text(16, y, bar), text(x + 6, y, number(totals[bar]))]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y + 18}"'
    head += ' font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])


def box(x, y, width, name):
    return (
        f'<rect x="{x:.0f}" y="{y}" width="{width + 0.5:.0f}" height="13" fill="{COLOURS[name]}"/>'
    )


def text(x, y, words, weight="normal"):
    return f'<text x="{x:.0f}" y="{y}" font-weight="{weight}" fill="#1a2024">{words}</text>'
