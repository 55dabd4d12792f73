"""The baseline: Detoxify's `original` model."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, logging

NAME = "unitary/toxic-bert"
logging.set_verbosity_error()
logging.disable_progress_bar()
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForSequenceClassification.from_pretrained(NAME).eval()


@torch.inference_mode()
def score(texts: list[str]) -> list[list[float]]:
    inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    return model(**inputs).logits.sigmoid().tolist()


def score_sorted(texts: list[str], batch: int = 16) -> None:
    ordered = sorted(texts, key=lambda text: len(tokenizer(text).input_ids))
    for start in range(0, len(ordered), batch):
        score(ordered[start : start + batch])
