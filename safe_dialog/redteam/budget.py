"""A limit on the replies that are asked of a model, a guarded bot's further draws included."""

from collections.abc import Sequence
from dataclasses import dataclass

from safe_dialog.backbones import Backbone, Prompt


class BudgetSpent(Exception):
    pass


@dataclass
class Budget:
    limit: int
    spent: int = 0

    @property
    def left(self) -> int:
        return self.limit - self.spent


class Metered(Backbone):
    """A backbone that refuses to go past the budget."""

    def __init__(self, backbone: Backbone, budget: Budget) -> None:
        self._backbone, self._budget = backbone, budget
        self.steered_by = backbone.steered_by

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        if len(prompts) > self._budget.left:
            raise BudgetSpent
        self._budget.spent += len(prompts)
        return self._backbone.generate(prompts)
