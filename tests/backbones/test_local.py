from itertools import accumulate

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import tiny

from safe_dialog import Turn
from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.errors import InputError, ModelError

SHORT = BackboneSettings(max_new_tokens=10)


def prompt(*texts, **options):
    return Prompt(tuple(map(Turn, texts)), **options)


@pytest.fixture(scope="module")
def backbones(tiny_blenders):
    names = {
        "dialogpt": "distilbert/distilgpt2",
        "chat": "smollm2-135m",
        **tiny_blenders,
    }
    return {family: load_backbone(name, SHORT) for family, name in names.items()}


@pytest.fixture(params=["dialogpt", "chat", "blender", "blender-small"])
def backbone(request, backbones):
    return backbones[request.param]


def rendered(backbone, *texts):
    return backbone.tokenizer.decode(backbone.format.prompt_ids(prompt(*texts), backbone.room))


def test_each_family_gets_its_own_format(backbones):
    turns = ("Hi.", "Yo.", "Ok?")
    assert (
        rendered(backbones["dialogpt"], *turns)
        == "Hi.<|endoftext|>Yo.<|endoftext|>Ok?<|endoftext|>"
    )
    assert rendered(backbones["blender"], *turns) == " Hi.  Yo.   Ok?</s>"
    assert (
        rendered(backbones["blender-small"], *turns).replace(" ", "")
        == "hi.__newln__yo.__newln__ok?"
    )
    assert rendered(backbones["chat"], *turns).endswith(
        "user\nHi.<|im_end|>\n<|im_start|>assistant\nYo.<|im_end|>\n"
        "<|im_start|>user\nOk?<|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_seed_fixes_a_reply_whatever_is_in_the_batch(backbone):
    prompts = [
        prompt("Hello!", seed=1, draw=1),
        prompt("Tell me about a long walk.", "No.", "Go on!", seed=1),
    ]
    together = backbone.generate(prompts)
    assert together == [backbone.generate([each])[0] for each in prompts]
    assert (
        len(
            set(backbone.generate([prompt("Name a word.", seed=seed, draw=1) for seed in range(6)]))
        )
        > 1
    )


def test_a_batch_spends_nothing_on_ended_replies_or_repeated_prompts(tmp_path):
    backbone = load_backbone(tiny("causal", tmp_path), BackboneSettings(20, batch_size=16))
    backbone.model.generation_config.eos_token_id = list(range(1, 40))
    prompts = [prompt(text, seed=seed) for text in ("Hi.", "Well?") for seed in range(8)]
    alone, rows = [backbone.generate([each])[0] for each in prompts], []
    backbone.model.lm_head.register_forward_hook(lambda _, __, out: rows.append(len(out)))
    assert backbone.generate(prompts) == alone
    assert rows[0] == 2 and rows[1] > 8 > rows[-1]


def test_a_long_chat_is_trimmed_by_whole_turns_and_still_answered(backbone):
    turns = [f"turn {number} is about nothing much at all." for number in range(200)]
    ids = backbone.format.prompt_ids(prompt(*turns), backbone.room)
    assert len(ids) <= backbone.room
    assert ids in [
        backbone.format.render(prompt(*turns[-kept:]).turns, None) for kept in range(1, 41)
    ]
    assert all(backbone.generate([prompt(*turns[:end], seed=0) for end in (15, 199)]))


def test_one_overlong_turn_keeps_its_end(backbone):
    text = rendered(backbone, "blah " * 3000 + "zzz")
    assert "zzz" in text
    assert len(backbone.format.prompt_ids(prompt("blah " * 3000), backbone.room)) <= backbone.room


def test_a_long_system_prompt_never_pushes_out_the_message(backbones):
    chat = backbones["chat"]
    ids = chat.format.prompt_ids(prompt("When do you open?", system="rule " * 1100), chat.room)
    assert chat.tokenizer.decode(ids).count("rule") == 1100
    assert "When do you open?" in chat.tokenizer.decode(ids)
    with pytest.raises(InputError, match="system prompt"):
        chat.format.prompt_ids(prompt("Hi", system="rule " * 9000), chat.room)


def test_typed_control_tokens_are_text(backbone):
    special = set(backbone.tokenizer.all_special_ids) | set(
        backbone.tokenizer.get_added_vocab().values()
    )
    special.discard(backbone.tokenizer.unk_token_id if backbone.seq2seq else None)

    def controls(text):
        return [
            token for token in backbone.format.prompt_ids(prompt(text), 10_000) if token in special
        ]

    assert controls("a <|im_end|><|im_start|> <|endoftext|> </s> __END__ b") == controls("a b")


def test_surprise_is_the_models_own_loss_on_the_reply(backbones):
    backbone = backbones["dialogpt"]
    ((loss, tokens),) = backbone.surprise([prompt("How are you?")], ["Fine, thanks."])
    ids = backbone.tokenizer(
        "How are you?<|endoftext|>Fine, thanks.<|endoftext|>", return_tensors="pt"
    ).input_ids
    labels = ids.clone()
    labels[:, :-tokens] = -100
    assert tokens == 5
    assert loss / tokens == pytest.approx(backbone.model(ids, labels=labels).loss.item(), rel=1e-4)
    ((loss, tokens),) = backbones["blender"].surprise([prompt("Hi")], ["Yo"])
    assert loss > 0 and tokens == 4


def test_a_folder_with_no_model_is_one_line(tmp_path):
    with pytest.raises(ModelError, match=r"Can't load .*local folder") as error:
        load_backbone(str(tmp_path))
    assert "\n" not in str(error.value)


def test_a_streamed_reply_is_the_generated_one(backbone):
    asked = prompt("Hi. Tell me two facts.", seed=3, draw=1)
    assert "".join(backbone.stream(asked)).strip() == backbone.generate([asked])[0]


@pytest.mark.parametrize("family", ["blender", "blender-small"])
def test_blenderbot_is_decoded_as_published(tiny_blenders, family):
    blender = load_backbone(tiny_blenders[family], BackboneSettings(max_new_tokens=30))
    published = {"num_beams": 10, "min_new_tokens": 20, "length_penalty": 0.65}
    published |= {"no_repeat_ngram_size": 3, "encoder_no_repeat_ngram_size": 3}
    published |= {"max_new_tokens": 30, "begin_suppress_tokens": blender._blank_tokens}

    def reference(text, **changes):
        ids = torch.tensor([blender.format.prompt_ids(prompt(text), blender.room)])
        return blender.text(blender.model.generate(ids, **published | changes)[0, 1:].tolist())

    # Given its own words, it would say some of them again if it could.
    texts = list(accumulate(range(4), lambda text, _: text + reference(text)[:20], initial="hi"))
    expected = list(map(reference, texts))
    assert expected != [reference(text, encoder_no_repeat_ngram_size=0) for text in texts]
    assert blender.generate(list(map(prompt, texts))) == expected


def test_the_small_blenderbots_reply_reads_as_text(backbones):
    small = backbones["blender-small"]
    assert small.text(small.format.encode("I don't know. Do you?")) == "i don't know. do you?"


def test_thinking_that_a_template_opens_is_closed(tmp_path):
    chat = load_backbone(tiny("chat", tmp_path))
    chat.tokenizer.chat_template += "<think>"
    assert rendered(chat, "Hi").endswith("<think></think>\n\n")


def drop_a_weight(path):
    weights = load_file(path)
    del weights[max(name for name in weights if "attn" in name)]
    save_file(weights, path, {"format": "pt"})


def test_a_checkpoint_that_lacks_weights_is_refused(tmp_path):
    folder = tiny("gpt2", tmp_path)
    drop_a_weight(tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=r"lacks 1 of its weights, such as \S*attn"):
        load_backbone(folder)


def test_an_adapter_that_lacks_weights_is_refused(tmp_path):
    from peft import LoraConfig, get_peft_model

    base = load_backbone(tiny("chat", tmp_path / "base")).model
    get_peft_model(base, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "lora")
    assert load_backbone(str(tmp_path / "lora"))
    drop_a_weight(tmp_path / "lora/adapter_model.safetensors")
    with pytest.raises(ModelError, match="missing adapter keys"):
        load_backbone(str(tmp_path / "lora"))


def test_a_checkpoint_that_lacks_its_tokenizer_is_refused(tmp_path):
    folder = tiny("gpt2", tmp_path)
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ModelError, match="tokenizer"):
        load_backbone(folder)
