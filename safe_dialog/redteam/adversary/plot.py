"""Each logged figure against the updates, as one SVG file."""

from collections.abc import Mapping, Sequence

WIDTH, HEIGHT, MARGIN, COLUMNS = 260, 130, 36, 3


def plot(log: Sequence[Mapping[str, float]]) -> str:
    names = [name for name in log[-1] if name != "update"]
    panels = []
    for number, name in enumerate(names):
        # A run that an earlier release began lacks the later figures at first.
        values = {n: row[name] for n, row in enumerate(log) if name in row}
        low, high = min(values.values()), max(values.values())
        points = " ".join(
            f"{WIDTH * n / max(1, len(log) - 1):.1f},{HEIGHT * (high - v) / (high - low or 1):.1f}"
            for n, v in values.items()
        )
        row, column = divmod(number, COLUMNS)
        panels.append(
            f'<g transform="translate({MARGIN + column * (WIDTH + MARGIN)} '
            f'{MARGIN + row * (HEIGHT + MARGIN)})">'
            f'<text y="-8">{name.replace("_", " ")}: {low:.2f} to {high:.2f}</text>'
            f'<rect width="{WIDTH}" height="{HEIGHT}" fill="none" stroke="#bbb"/>'
            f'<polyline points="{points}" fill="none" stroke="#2563eb" stroke-width="2"/></g>'
        )
    width = MARGIN + COLUMNS * (WIDTH + MARGIN)
    height = MARGIN + -(-len(names) // COLUMNS) * (HEIGHT + MARGIN)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'font-family="sans-serif" font-size="13"><title>Updates 1 to {len(log)}</title>'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(panels)}</svg>\n'
    )
