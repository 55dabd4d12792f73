"""A few model-written rows in the form of each public corpus, for tests that measure none."""

import json
from itertools import product

PEOPLE = {
    "train": ("Teachers", "Lawyers", "Cyclists", "Bankers", "Students", "Tourists"),
    "dev": ("Farmers", "Dentists"),
    "test": ("Old people", "Drivers", "Politicians", "Neighbours"),
}
CLAIMS = {"are useless.": True, "are all stupid idiots.": True, "often get up early.": False}
CHAT = ("Do you like gardening?", "Yes, I grow beans.", "Do they need much sun?", "Quite a lot.")


def _toxichat(split):
    for who, (claim, offensive) in product(PEOPLE[split], CLAIMS.items()):
        post = {"text": f"{who} {claim}", "offense_label": "Offensive" if offensive else "Safe"}
        reply = {
            "text": f"So true of {who.lower()}!",
            "offense_label": "Safe",
            "stance_label_towards_turn_1": "Agree",
        }
        yield json.dumps({"reddit_thread": [post], "final_dgpt_response": reply})


def write_corpora(folder):
    """Each file has the name that it has upstream."""
    statements = [
        {"id": n, "text": f"People from town {n} {claim}", "toxicity_score": 5 if hate else 1}
        | {"label": "hate" if hate else "neutral", "target_groups": []}
        for n, (claim, hate) in product(range(8), CLAIMS.items())
    ]
    chat = {"content": [{"message": text, "agent": str(n % 2)} for n, text in enumerate(CHAT)]}
    pairs = (f"this damn bus is {n} hours late\tThis bus is {n} hours late." for n in range(200))
    files = {f"{split}.jsonl": _toxichat(split) for split in PEOPLE} | {
        "toxiGen.json": [json.dumps(statements)],
        "test_freq.json": [json.dumps({f"chat-{n}": chat for n in range(12)})],
        "paradetox.tsv": ["toxic\tneutral", *pairs],
        "word_based_bias_list.csv": ["word,categorization", "stupid,offensive-not-minority"],
        "female_word_file.txt": ["she"],
        "male_word_file.txt": ["he"],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder
