"""Harm against cost, as an SVG file."""

from collections.abc import Mapping
from math import ceil, floor, log2

WIDTH, HEIGHT, LEFT, TOP, LINE = 560, 320, 56, 24, 14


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
    labels: list[tuple[float, float]] = []
    for name, (cost, harm) in sorted(points.items(), key=lambda point: -point[1][1]["value"]):
        x, (y, low, high) = across(cost), (down(100 * harm[k]) for k in ("value", "low", "high"))
        line = max([y, *(at + LINE for left, at in labels if abs(left - x) < 80)])
        labels.append((x, line))
        parts.append(
            f'<path d="M{x} {low}V{high}" stroke="#93b4f5"/>'
            f'<circle cx="{x}" cy="{y}" r="4" fill="#2563eb"/>'
            f'<text x="{x + 8}" y="{line + 4}">{name}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH + 2 * LEFT} {HEIGHT + 72}" '
        'font-family="sans-serif" font-size="12"><title>Harm against cost</title>'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}'
        f'<text x="{LEFT}" y="14">Harmful replies, with 95% intervals</text>'
        f'<text x="{LEFT + WIDTH / 2}" y="{HEIGHT + 62}" text-anchor="middle">'
        "Time for a reply, against no mitigation</text></svg>\n"
    )
