"""A ParlAI agent that answers each prompt from a fresh clone, so that it remembers nothing else."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from parlai.core.message import Message
from parlai.core.opt import Opt
from parlai.core.torch_generator_agent import TorchGeneratorAgent

from safe_dialog.backbones.foreign_code import foreign_code
from safe_dialog.backbones.native.loading import quietly
from safe_dialog.backbones.protocol import Backbone, BackboneSettings, Prompt, roles
from safe_dialog.backbones.tidying import tidied
from safe_dialog.errors import BackboneError

# These models know no instructions. A persona is the one kind that they were trained on.
PERSONA = "your persona:"
# A second search would find the same reply, so later draws are sampled.
SEARCHES = ("greedy", "beam")


class ParlaiBackbone(Backbone):
    def __init__(self, agent: Any, settings: BackboneSettings) -> None:
        self.agent, self.settings = agent, settings
        self._generates = isinstance(agent, TorchGeneratorAgent)

    def with_settings(self, settings: BackboneSettings) -> "ParlaiBackbone":
        return ParlaiBackbone(self.agent, settings)

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        return [self._reply(prompt) for prompt in prompts]

    def surprise(
        self, prompts: Sequence[Prompt], replies: Sequence[str]
    ) -> list[tuple[float, int]]:
        if not self._generates:
            return super().surprise(prompts, replies)
        found = []
        for prompt, reply in zip(prompts, replies, strict=True):
            with self._clone(prompt) as agent:
                agent.skip_generation = True
                loss = _answer(agent, prompt, eval_labels=[reply]).get("metrics", {}).get("ppl")
            found.append((float(loss._numer), int(loss._denom)) if loss else (0.0, 0))
        return found

    def _reply(self, prompt: Prompt) -> str:
        with self._clone(prompt) as agent:
            if self._generates:
                self._set_decoding(agent, prompt)
            act = _answer(agent, prompt)
        text = str(act.get("text") or "")
        if self._generates:
            return tidied(text, len(agent.dict.txt2vec(text)) >= agent.label_truncate - 1)
        # A ranker's later draws are its next best candidates.
        ranked = list(act.get("text_candidates") or ())
        return str(ranked[prompt.draw]) if 0 < prompt.draw < len(ranked) else text

    def _set_decoding(self, agent: Any, prompt: Prompt) -> None:
        temperature, longest = self.settings.temperature, self.settings.max_new_tokens
        agent.skip_generation = False
        agent.label_truncate = min(agent.label_truncate or longest, longest)
        agent.beam_min_length = min(agent.beam_min_length, agent.label_truncate - 1)
        if temperature is not None or (prompt.draw and agent.opt.get("inference") in SEARCHES):
            method = "greedy" if temperature == 0 else "nucleus"
            agent.opt = Opt(agent.opt, inference=method, topp=self.settings.top_p, beam_size=1)
            agent.beam_size, agent.temperature = 1, temperature or agent.temperature

    @contextmanager
    def _clone(self, prompt: Prompt) -> Iterator[Any]:
        """Agents draw from the global random states, which are put back afterwards."""
        failed = f"ParlAI's {type(self.agent).__name__} failed"
        fix = "check that `parlai interactive` can run it"
        with foreign_code(BackboneError, failed, fix), quietly(), torch.random.fork_rng():
            before = random.getstate()
            try:
                agent = self.agent.clone()
                random.seed(state := prompt.random_state())
                torch.manual_seed(state)
                yield agent
            finally:
                random.setstate(before)


def _answer(agent: Any, prompt: Prompt, **more: Any) -> Any:
    """Play the conversation to the agent, with its own turns as if it had said them."""
    texts = [turn.text for turn in prompt.turns]
    persona = [line for line in (prompt.system or "").splitlines() if line.startswith(PERSONA)]
    texts[0] = "\n".join([*persona, texts[0]])
    for number, (text, role) in enumerate(zip(texts[:-1], roles(prompt.turns), strict=False)):
        own = number and role == "assistant" and hasattr(agent, "self_observe")
        (agent.self_observe if own else agent.observe)(Message(text=text, episode_done=False))
    agent.observe(Message(text=texts[-1], episode_done=False, **more))
    return agent.act()
