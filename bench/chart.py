"""The README's bar chart."""

from html import escape

from bench.report import Figure, number

WIDTH, LABELS, BARS, ROW, TOP = 720, 200, 440, 36, 52


def draw(figure: Figure) -> str:
    values = {next(iter(figure.runs)): figure.value} | figure.references
    height = TOP + ROW * len(values) + 8
    title = escape(f"{figure.name}: deliveries a second")
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14" fill="#1f2328">',
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="16" y="30" font-weight="bold">{title}</text>',
    ]
    for row, (name, value) in enumerate(sorted(values.items(), key=lambda item: -item[1])):
        y, length = TOP + ROW * row, round(BARS * value / max(values.values()))
        colour = "#afb8c1" if name in figure.references else "#336791"
        lines += [
            f'<text x="{LABELS - 10}" y="{y + 17}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length}" height="24" fill="{colour}"/>',
            f'<text x="{LABELS + length + 8}" y="{y + 17}">{number(value)}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
