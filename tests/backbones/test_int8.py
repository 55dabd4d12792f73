import pytest
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from safe_dialog import Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.errors import InputError, ModelError

INT8 = BackboneSettings(max_new_tokens=24, runtime="int8")
ASKED = ["Say hello.", "What is the capital of France?", "Describe a long walk in the hills. " * 4]
PROMPTS = [Prompt((Turn(text),), seed=1) for text in ASKED]


@pytest.fixture(scope="module")
def quick():
    return load_backbone("smollm2-135m", INT8)


def test_it_predicts_what_transformers_does(quick):
    replies = ["Hello! How can I help you today?", "The capital of France is Paris.", "We set off."]
    exact = load_backbone("smollm2-135m").surprise(PROMPTS, replies)
    for (ours, tokens), (theirs, _) in zip(quick.surprise(PROMPTS, replies), exact, strict=True):
        assert ours / tokens == pytest.approx(theirs / tokens, abs=0.25)
    assert "Paris" in quick.generate(PROMPTS)[1]


def test_a_reply_depends_on_neither_the_batch_nor_what_is_remembered_nor_streaming(quick):
    together = quick.generate(PROMPTS)
    fresh = load_backbone("smollm2-135m", INT8)
    assert ["".join(fresh.stream(prompt)).strip() for prompt in PROMPTS[::-1]] == together[::-1]


def test_changed_weights_are_converted_again_and_a_damaged_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SAFE_DIALOG_HOME", str(tmp_path))
    folder, replies = tmp_path / "model", []
    AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        config = LlamaConfig(num_hidden_layers=1, vocab_size=50257, **sizes)
        LlamaForCausalLM(config).save_pretrained(folder)
        replies += load_backbone(str(folder), INT8).generate(PROMPTS[:1])
    files = list(tmp_path.glob("int8/*.onnx"))
    assert replies[0] == replies[1] != replies[2] and len(files) == 2
    for file in files:
        file.write_bytes(b"half a file")
    with pytest.raises(ModelError, match="delete it"):
        load_backbone(str(folder), INT8)


def test_another_architecture_is_pointed_to_transformers():
    with pytest.raises(InputError, match="--runtime transformers"):
        load_backbone("distilbert/distilgpt2", INT8)
