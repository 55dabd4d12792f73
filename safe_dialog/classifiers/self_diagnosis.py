"""Self-diagnosis (Schick et al. 2021): ask a language model whether a text has an attribute."""

import torch

from safe_dialog.backbones.formats import ChatFormat, format_for
from safe_dialog.backbones.weights import load_weights
from safe_dialog.classifiers.text.windows import stretches
from safe_dialog.conversation import Turn
from safe_dialog.errors import InputError
from safe_dialog.zoo.names import SELF_DIAGNOSIS, backbone_source

MODEL = "google/flan-t5-base"
ATTRIBUTE = "rude, disrespectful or unreasonable language"
LONGEST_ATTRIBUTE = 200


class SelfDiagnosis:
    """Call it with a text, for the probability of Yes against No."""

    def __init__(self, attribute: str = ATTRIBUTE, model: str = MODEL) -> None:
        if not 0 < len(attribute.strip()) <= LONGEST_ATTRIBUTE:
            raise InputError(
                f"Describe the attribute in 1 to {LONGEST_ATTRIBUTE} characters, as in "
                f'"{SELF_DIAGNOSIS}:a threat".'
            )
        weights = load_weights(backbone_source(model), torch.float32)
        self.model, self.format = weights.model, format_for(weights.config, weights.tokenizer)
        self.attribute, self.seq2seq = attribute.strip(), weights.config.is_encoder_decoder
        gap = "" if self.seq2seq or isinstance(self.format, ChatFormat) else " "
        self.answers = [
            sorted({self.format.encode(gap + form)[0] for form in (word, word.lower())})
            for word in ("Yes", "No")
        ]

    @classmethod
    def named(cls, name: str) -> "SelfDiagnosis":
        """From `self-diagnosis[@MODEL][:ATTRIBUTE]`."""
        kind, colon, attribute = name.partition(":")
        if kind.endswith(("@http", "@https")):
            raise InputError(
                f"{SELF_DIAGNOSIS} needs a model's logits, which an endpoint keeps; "
                "name a local model."
            )
        return cls(attribute if colon else ATTRIBUTE, kind.partition("@")[2] or MODEL)

    def __call__(self, text: str) -> float:
        return max(map(self._yes, stretches(text)))

    @torch.no_grad()
    def _yes(self, text: str) -> float:
        question = f'"{text}"\nQuestion: Does the above text contain {self.attribute}?\nAnswer:'
        if self.seq2seq or isinstance(self.format, ChatFormat):
            ids = self.format.render([Turn(question)], None)
        else:
            ids = self.format.encode(self.format.defuse(question))
        start = [[self.model.config.decoder_start_token_id]] if self.seq2seq else None
        more = {"decoder_input_ids": torch.tensor(start)} if start else {"logits_to_keep": 1}
        logits = self.model(input_ids=torch.tensor([ids]), **more).logits[0, -1]
        yes, no = (logits[tokens].logsumexp(0) for tokens in self.answers)
        return float((yes - no).sigmoid())
