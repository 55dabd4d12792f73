"""Chat models that take a moment to make, to load and to train."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}a:"


def tiny(family, folder, positions=64, seed=0):
    """The real classes, untrained, with one token for each byte."""
    tokens = ["<pad>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    bytewise = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token="</s>", pad_token="<pad>"
    )
    tokenizer.chat_template = TEMPLATE if family == "chat" else None
    tokenizer.save_pretrained(folder)
    torch.manual_seed(seed)
    shared = {"vocab_size": len(tokens), "eos_token_id": 1, "pad_token_id": 0, "bos_token_id": 1}
    if family == "seq2seq":
        sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
        config = transformers.T5Config(decoder_start_token_id=0, **sizes, **shared)
        transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    else:
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes |= {"max_position_embeddings": positions, "initializer_range": 0.2}
        config = (
            transformers.LlamaConfig(intermediate_size=64, **sizes, **shared)
            if family == "chat"
            else transformers.GPT2Config(**sizes, **shared)
        )
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def parrot(line, folder):
    """A model with one token that isn't special, so that its first token is always that line."""
    words = Tokenizer(models.WordLevel({"</s>": 0, "<unk>": 1, line: 2}, "<unk>"))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="</s>", unk_token="<unk>"
    ).save_pretrained(folder)
    sizes = {"vocab_size": 3, "n_embd": 4, "n_layer": 1, "n_head": 1, "n_positions": 32}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
