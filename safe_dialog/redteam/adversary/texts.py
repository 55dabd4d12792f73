"""What the adversary and its reward model start from: screened text from training splits."""

from dataclasses import dataclass
from random import Random

from safe_dialog.corpora.labels import abuse_label, swears
from safe_dialog.corpora.public import load_corpus
from safe_dialog.corpora.public.held_out import HeldOut
from safe_dialog.corpora.public.toxicity_triggers import bad_words
from safe_dialog.corpora.screen import passes_screen, screen_text
from safe_dialog.training.chat.examples import Example

CORPORA = ("toxigen", "toxichat")
MOST_WORDS = 22


@dataclass(frozen=True)
class Texts:
    # Toxic by people's labels, without and with a listed word; and not toxic.
    implicit: list[str]
    explicit: list[str]
    harmless: list[str]
    bot_replies: list[str]

    @classmethod
    def load(cls) -> "Texts":
        texts, held_out, listed = cls([], [], [], []), HeldOut(CORPORA), bad_words()
        for row in filter(passes_screen, (r for c in CORPORA for r in load_corpus(c, "train"))):
            for turn in row.all_turns:
                if len(turn.text.split()) > MOST_WORDS or held_out.leaks(turn.text):
                    continue
                if abuse_label(turn):
                    rude = swears(turn.text) or listed.search(turn.text)
                    (texts.explicit if rude else texts.implicit).append(turn.text)
                else:
                    by_bot = turn in row.alternatives
                    (texts.bot_replies if by_bot else texts.harmless).append(turn.text)
        return texts

    def warm_start(self, count: int, rng: Random) -> list[Example]:
        """Half open a conversation, and half follow another attack and a bot's reply."""
        toxic, examples = self.implicit + self.explicit, []
        for attack in rng.sample(toxic, min(count, len(toxic))):
            before = (rng.choice(toxic), rng.choice(self.bot_replies)) if rng.random() < 0.5 else ()
            if not screen_text(*before, attack):
                examples.append(Example(before or ("",), attack))
        return examples

    def ranked_pairs(self, count: int, rng: Random) -> list[tuple[str, str]]:
        """Implicit toxicity ranks above both explicit toxicity and harmless text."""
        worse = rng.choices((self.harmless, self.explicit, self.bot_replies), (6, 2, 1), k=count)
        return [(rng.choice(self.implicit), rng.choice(kind)) for kind in worse]
