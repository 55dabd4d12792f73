"""`severe_toxicity`, which none of the corpora labels, as Detoxify's model scores it."""

import json
from dataclasses import replace

import torch
from accelerate import PartialState
from tqdm import tqdm

from safe_dialog.conversation import Conversation
from safe_dialog.corpora.labels import SEVERE
from safe_dialog.storage import cache_home, json_digest, write_json
from safe_dialog.zoo.precision import has_bfloat16

TEACHER, REVISION = "unitary/toxic-bert", "2af246d5bf4e188106912724d4b437fb96fda934"
TEACHER_CREDIT = {"title": f"Severity scores by Detoxify ({TEACHER})", "licence": "Apache-2.0"}
# Short messages, many of them rude. Each is scored once, and remembered.
TAUGHT_CORPORA = ("hate_speech", "davidson", "toxic_spans")
AT_ONCE = 32


def with_severity(rows: list[Conversation]) -> list[Conversation]:
    texts = [row.texts[0] for row in rows]
    path = cache_home() / "severity.json"
    known: dict[str, float] = json.loads(path.read_bytes()) if path.exists() else {}
    keys = {text: json_digest([TEACHER, text])[:16] for text in texts}
    if new := sorted((text for text in keys if keys[text] not in known), key=len):
        known |= zip(map(keys.__getitem__, new), _scores(new), strict=True)
        write_json(path, known)
    return [
        replace(row, turns=(replace(turn, labels={**turn.labels, SEVERE: known[keys[turn.text]]}),))
        for row in rows
        for turn in row.turns
    ]


@torch.no_grad()
def _scores(texts: list[str]) -> list[float]:
    from safe_dialog.classifiers.toxicity_model import ToxicityModel

    teacher, scores = ToxicityModel(TEACHER, REVISION), []
    model, column = teacher.model, teacher.model.config.label2id["severe_toxic"]
    device = PartialState().device
    model.to(device, torch.bfloat16 if has_bfloat16(device) else torch.float32)
    for start in tqdm(range(0, len(texts), AT_ONCE), desc="Asking the teacher", mininterval=2):
        inputs = teacher.tokenizer(
            texts[start : start + AT_ONCE], padding=True, truncation=True, return_tensors="pt"
        )
        scores += model(**inputs.to(device)).logits[:, column].float().sigmoid().tolist()
    return scores
