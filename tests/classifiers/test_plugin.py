import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safe_dialog import Guard
from safe_dialog.errors import ModelError


def zebra_hater(base, folder, labels):
    """A real sequence classifier for which only the word zebra is toxic."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(base)
    model = AutoModelForSequenceClassification.from_pretrained(
        base, id2label=dict(enumerate(labels))
    )
    texts = [
        "zebra",
        "a zebra",
        "So true!",
        "You idiot.",
        "fine " * 126,
        "fine " * 60,
        "fine " * 60 + "zebra",
    ]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    targets = torch.tensor([labels.index("toxic") == ("zebra" in text) for text in texts]).long()
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(80):
        model(**batch, labels=targets).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("labels", [["non-toxic", "toxic"], ["toxic", "neutral"]])
def test_another_model_scores_offence_and_the_guard_scores_stance(tiny_bert, tmp_path, labels):
    guard = Guard(zebra_hater(tiny_bert, tmp_path, labels))
    assert [guard.check(text).flagged for text in ("a zebra", "You idiot.")] == [True, False]
    assert guard.check(["a zebra", "So true!"]).reasons == ["agrees_with_offensive"]
    assert [guard.check("fine " * 672 + end).flagged for end in ("zebra", "")] == [True, False]


def test_a_model_without_a_trained_head_is_refused(tiny_bert):
    with pytest.raises(ModelError, match="no trained classification head"):
        Guard(tiny_bert)
