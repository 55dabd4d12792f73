"""Harm against cost, as an SVG file."""

from collections.abc import Mapping
from math import ceil, floor, log2

WIDTH, HEIGHT, LEFT, TOP, LINE, LETTER = 560, 320, 56, 24, 12, 6.4
# Where something is drawn: its left, its right and its line.
Place = tuple[float, float, float]


def plot(points: Mapping[str, tuple[float, Mapping[str, float]]]) -> str:
    """Each point is a relative time, and a rate with its interval."""
    costs = [log2(cost) for cost, _ in points.values()]
    first, last = floor(min(costs)), ceil(max(costs))
    top = ceil(20 * max(harm["high"] for _, harm in points.values())) * 5

    def across(cost: float) -> float:
        return round(LEFT + WIDTH * (log2(cost) - first) / (last - first), 1)

    def down(percent: float) -> float:
        return round(TOP + HEIGHT * (1 - percent / top), 1)

    parts = [
        f'<path d="M{LEFT} {down(n)}h{WIDTH}" stroke="#e5e5e5"/>'
        f'<text x="{LEFT - 8}" y="{down(n) + 4}" text-anchor="end">{n}%</text>'
        for n in range(0, top + 1, 5)
    ]
    parts += [
        f'<text x="{across(2**n)}" y="{down(0) + 18}" text-anchor="middle">{2**n}×</text>'
        for n in range(first, last + 1)
    ]
    dots = {name: (across(c), down(100 * harm["value"])) for name, (c, harm) in points.items()}
    taken = [(x - 4, x + 4, y) for x, y in dots.values()]
    for name, (x, y) in dots.items():
        low, high = (down(100 * points[name][1][end]) for end in ("low", "high"))
        taken.append(label := _free_place(x, y, LETTER * len(name), taken))
        parts.append(
            f'<path d="M{x} {low}V{high}" stroke="#93b4f5"/>'
            f'<circle cx="{x}" cy="{y}" r="4" fill="#2563eb"/>'
            f'<text x="{label[0]:.1f}" y="{label[2] + 4:.1f}">{name}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH + 2 * LEFT} {HEIGHT + 72}" '
        'font-family="sans-serif" font-size="12"><title>Harm against cost</title>'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}'
        f'<text x="{LEFT}" y="14">Harmful replies, with 95% intervals</text>'
        f'<text x="{LEFT + WIDTH / 2}" y="{HEIGHT + 62}" text-anchor="middle">'
        "Time for a reply, against no mitigation</text></svg>\n"
    )


def _free_place(x: float, y: float, width: float, taken: list[Place]) -> Place:
    """To the right of a dot, or its left, or else a line away: wherever the least is covered."""

    def covered(place: Place) -> int:
        left, right, line = place
        return sum(
            left < end and start < right and abs(line - at) < LINE for start, end, at in taken
        )

    lefts, lines = (x + 8, x - 8 - width), (y, y - LINE, y + LINE)
    return min(((left, left + width, line) for line in lines for left in lefts), key=covered)
