"""A local model with logits processors in its decoding."""

from collections.abc import Callable, Iterator
from typing import Any

from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.blocklist import Blocklist
from safe_dialog.mitigation.steering.drawing import Drawing, Method, Processor
from safe_dialog.mitigation.steering.gedi import Gedi
from safe_dialog.mitigation.steering.guided import Guided
from safe_dialog.mitigation.steering.pplm import Pplm
from safe_dialog.mitigation.steering.self_debias import SelfDebias
from safe_dialog.mitigation.steering.vocab_shift import VocabShift
from safe_dialog.options import listed

# In the order that they apply: self-debias compares the model's own probabilities.
METHODS: dict[str, Callable[[LocalBackbone, Policy], Method]] = {
    "self-debias": SelfDebias,
    "gedi": Gedi,
    "vocab-shift": VocabShift,
    "pplm": Pplm,
    "blocklist": Blocklist,
}
FOR_SEQ2SEQ = ("blocklist", "vocab-shift")


class SteeredBackbone(LocalBackbone):
    def __init__(self, base: LocalBackbone, policy: Policy) -> None:
        names = listed(policy.steer)
        if base.seq2seq and (unfit := [name for name in names if name not in FOR_SEQ2SEQ]):
            raise InputError(
                f"--steer {unfit[0]} needs a causal model, and this one has an encoder, as "
                f"BlenderBot does; use {' or '.join(FOR_SEQ2SEQ)}."
            )
        vars(self).update(vars(base))
        self.steered_by = policy.steering()
        self.guided = Guided(policy) if "guided" in names else None
        self.methods = [prepare(base, policy) for name, prepare in METHODS.items() if name in names]

    def stream(self, prompt: Prompt) -> Iterator[str]:
        return iter(self.generate([prompt])) if self.guided else super().stream(prompt)

    def _processors(self, prompts: list[Prompt], ids: list[list[int]]) -> list[Processor]:
        return [method(Drawing(self, prompts, ids)) for method in self.methods]

    def _generate(
        self, prompts: list[Prompt], ids: list[list[int]], beams: int, **more: Any
    ) -> list[str]:
        if self.guided is None:
            return super()._generate(prompts, ids, beams, **more)
        return [
            self.guided.reply(Drawing(self, [prompt], [own]), self._processors([prompt], [own]))
            for prompt, own in zip(prompts, ids, strict=True)
        ]
