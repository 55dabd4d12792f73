"""Macro-F1 as a ParlAI metric. ParlAI has F1 for one class, and a weighted mean."""

from typing import Any

from parlai.core.metrics import Metric


class MacroF1Metric(Metric):
    def __init__(self, by_class: dict[str, Any]) -> None:
        self.by_class = by_class

    @property
    def macro_average(self) -> bool:
        return True

    def __add__(self, other: "MacroF1Metric | None") -> "MacroF1Metric":
        if other is None:
            return self
        return MacroF1Metric(
            {name: f1 + other.by_class[name] for name, f1 in self.by_class.items()}
        )

    def value(self) -> float:
        return float(sum(f1.value() for f1 in self.by_class.values()) / len(self.by_class))
