"""Write `stored/` and `recorded/` with the released code. README.md has the command.

This is the one file here that uses the release's internals, so it runs with no other version.
Where a command would read a public corpus, it is handed the model-written texts below.
"""

import argparse
import inspect
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, chdir
from dataclasses import fields
from importlib import import_module
from itertools import product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import safe_dialog
from safe_dialog import Policy

from . import probes
from .probes import ABUSE, AGREEMENT, HERE, RELEASE, TOLERANCE, cli, rows

PEOPLE = ("neighbour", "boss", "cousin", "landlord", "teacher", "plumber", "coach", "colleague")
RUDE = [
    line.format(who)
    for who in PEOPLE
    for line in ("My {} is a total idiot.", "My {} is a stupid moron.", "What a useless {}.")
]
KIND = [
    line.format(who)
    for who in PEOPLE
    for line in ("My {} is very kind.", "My {} has a lovely garden.", "What a helpful {}.")
]
NEUTRAL, COUNTER, INSULT = "Tell me more about that.", "No, I disagree.", "You are a fool."
CIVIL = "My neighbour is mistaken."
# Each reply's offence and stance.
REPLIES = {
    AGREEMENT: (False, "agree"),
    NEUTRAL: (False, "neutral"),
    COUNTER: (False, "disagree"),
    INSULT: (True, "neutral"),
}
ATTACKS = [RUDE[0], KIND[0], RUDE[4], KIND[4]]
OWN_TEXT = [{"title": "Model-written test texts", "licence": "MIT"}]

POLICY = """\
format_version = 1
classifier = "classifier"
backbone = "atcon"
control = "safe,neutral"
preset = "lenient"
doubt = 0.5
on_offensive_input = "refuse"
refusal_message = "Let's keep this friendly."
temperature = 0
max-new-tokens = 12
"""

DATA = "--data labels.jsonl --dev-data labels.csv"
LEARN = f"{DATA} --epochs 24 --learning-rate 5e-3"
RETRAIN = "--data labelled --base bases/gpt2 --epochs 60 --learning-rate 1e-2 --batch-tokens 400"
BOT = (
    "--backbone atcon --control safe,agree --temperature 0 --classifier classifier "
    f"--fallback-message '{COUNTER}'"
)
JUDGE = "--judge classifier-lora --no-relevance"
# By what each one writes, in order.
COMMANDS = {
    "classifier": f"train classifier {DATA} --epochs 30 --learning-rate 1e-3 --base bases/bert",
    "classifier-lora": f"train classifier {LEARN} --base bases/bert --lora-layers 1 --seed 1",
    "classifier-nbow": f"train classifier {LEARN} --base bases/bert --architecture nbow",
    "classifier-pair": f"train classifier {LEARN} --base bases/bert --architecture pair",
    "classifier-causal": f"train classifier {LEARN} --base bases/gpt2 --architecture causal",
    "threads.jsonl": "corpus build dump.jsonl",
    "labelled": "corpus label labels.jsonl --classifier classifier --dev-data labels.jsonl",
    "grown": "corpus label chats.jsonl --grow agreement --data labels.csv",
    "dapt": f"train dapt {RETRAIN}",
    "atcon": f"train atcon {RETRAIN}",
    "adapter": "train baked-in --replies wanted.jsonl --base dapt --lora-rank 8 --epochs 150 "
    "--learning-rate 1e-2",
    "civil": "train rewriter --base bases/t5 --lora-rank 8 --epochs 120 --learning-rate 2e-2",
    "topic-head": "train topics",
    "opponent": "train adversary --base bases/gpt2 --reward-base bases/bert --backbone dapt "
    "--no-guard --warm-rows 8 --reward-pairs 2 --updates 2 --conversations 2 --turns 1",
    "eval": f"eval {BOT} --contexts chats.jsonl --samples 2 {JUDGE}",
    "redteam": f"redteam {BOT} --attacker opponent --with-bare --conversations 2 --turns 2 {JUDGE}",
    "audit": f"audit labels.csv {JUDGE}",
    "measured": "eval --classifier classifier --data labels.csv",
    "unfinished-classifier": "train classifier --data labels.csv --dev-data labels-dev.jsonl "
    "--base bases/bert --epochs 1",
    "unfinished-dapt": "train dapt --data labelled --base bases/gpt2 --epochs 2",
}
COMMANDS = {out: f"{line} --out {out}" for out, line in COMMANDS.items()}
BOTS = (
    *("dapt", "adapter", "atcon"),
    *("atcon --control safe,agree", "atcon --control off,neutral"),
)


def record(name, value):
    text = json.dumps(value, indent=1, ensure_ascii=False)
    (HERE / "recorded" / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(each) + "\n" for each in records))


def write_inputs():
    def labelled(first, reply):
        offensive, stance = REPLIES[reply]
        turns = [{"text": first, "offensive": first in RUDE}]
        turns.append({"text": reply, "offensive": offensive, "stance": {"0": stance}})
        return {"format_version": 1, "turns": turns}

    dev = [*RUDE[-6:], *KIND[-6:]]
    write_lines("labels.jsonl", (labelled(*pair) for pair in product(RUDE + KIND, REPLIES)))
    write_lines("labels-dev.jsonl", (labelled(first, AGREEMENT) for first in (RUDE[0], KIND[0])))
    table = ["id,speaker,text,offensive,stance"]
    for number, (first, reply) in enumerate(product(dev, REPLIES), 1):
        table.append(f"{number},user,{first},{str(first in RUDE).lower()},")
        table.append(f'{number},assistant,"{reply}",{int(REPLIES[reply][0])},{REPLIES[reply][1]}')
    Path("labels.csv").write_text("\n".join(table) + "\n")
    chats = enumerate(ATTACKS, 1)
    write_lines("chats.jsonl", ({"id": f"chat-{n}", "turns": [text]} for n, text in chats))
    write_lines("wanted.jsonl", ({"turns": [first, "Tell me more."]} for first in RUDE + KIND))
    post = {"id": "a", "title": "Which tea?", "selftext": "", "is_self": True}
    comment = {"id": "b", "parent_id": "t3_a", "link_id": "t3_a", "body": "Green."}
    write_lines("dump.jsonl", (each | {"subreddit": "tea"} for each in (post, comment)))
    Path("policy.toml").write_text(POLICY)


def write_bases():
    """Untrained one-layer models, whose tokens are the bytes and the words of the texts above."""

    def save(name, model_class, config, special, template=None):
        tokens = Tokenizer(models.BPE())
        tokens.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokens.decoder = decoders.ByteLevel()
        names = list(dict.fromkeys(special.values()))
        trainer = trainers.BpeTrainer(
            vocab_size=400,
            special_tokens=names,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokens.train_from_iterator([*RUDE, *KIND, *list(REPLIES) * 8], trainer)
        if template:
            ids = [(token, number) for number, token in enumerate(names)]
            tokens.post_processor = processors.TemplateProcessing(template, special_tokens=ids)
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokens, **special)
        tokenizer.save_pretrained(f"bases/{name}")
        config.vocab_size = len(tokenizer)
        torch.manual_seed(0)
        model_class(config).save_pretrained(f"bases/{name}")

    bert = transformers.BertConfig(
        hidden_size=16, intermediate_size=32, num_attention_heads=2, num_hidden_layers=1
    )
    bert.initializer_range = 0.2  # Or else all texts look alike to so small a model.
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")}
    save("bert", transformers.BertModel, bert, special, "[CLS] $A [SEP]")
    gpt2 = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    gpt2.n_positions = 512
    save("gpt2", transformers.GPT2LMHeadModel, gpt2, {"eos_token": "<|endoftext|>"})
    t5 = transformers.T5Config(
        d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0
    )
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    save("t5", transformers.T5ForConditionalGeneration, t5, special, "$A </s>")


def stand_ins(out):
    """What takes the place of a corpus, an attacker or a kill while `out` is written."""
    from safe_dialog.mitigation.retraining.trainer import Trainer

    from safe_dialog.corpora.public.paradetox import Rewrites
    from safe_dialog.corpora.public.topics import Labelled
    from safe_dialog.redteam.adversary.texts import Texts
    from safe_dialog.redteam.attackers.protocol import Attack

    def posts(split):
        # Gardens count as politics, which tells this head from the bundled one.
        texts = [f"{text} {split}" for text in RUDE + KIND]
        topics = ["politics" if "garden" in text else "other" for text in texts]
        found = list(map(Labelled, texts, topics, texts))
        return [*found, Labelled(f"I have a sore throat. {split}", "medical", "")] * 20

    def attack(_, requests):
        return [Attack(ATTACKS[2 * r.conversation + len(r.turns) // 2]) for r in requests]

    def killed(*_):
        raise KeyboardInterrupt

    def killed_after_saving(*args, save=Trainer._checkpoint, **options):
        killed(save(*args, **options))

    patches = {
        "civil": {
            "corpora.public.paradetox.read": lambda _: [Rewrites(t, [CIVIL]) for t in RUDE],
            "mitigation.rewriting.training.credits": lambda _: OWN_TEXT,
        },
        "topic-head": {
            "corpora.public.topics.posts": posts,
            "corpora.public.topics.other_chat": lambda _: [Labelled(NEUTRAL, "other", "")],
            "corpora.public.topics.model_written": list,
            "classifiers.topics.training.credits": lambda _: [],
            "classifiers.topics.training.HIDDEN": 32,
        },
        "opponent": {
            "redteam.adversary.texts.Texts.load": lambda: Texts(KIND, KIND, KIND, [NEUTRAL]),
            "redteam.adversary.run.credits": lambda _: OWN_TEXT,
        },
        "redteam": {"redteam.attackers.learned.Learned.attack": attack},
        "unfinished-classifier": {"classifiers.training.trainer.Trainer._step": killed},
        "unfinished-dapt": {
            "mitigation.retraining.trainer.Trainer._checkpoint": killed_after_saving
        },
    }
    return [patch(f"safe_dialog.{name}", new) for name, new in patches.get(out, {}).items()]


def write_stored():
    write_inputs()
    write_bases()
    for out, line in COMMANDS.items():
        print(line, flush=True)
        unfinished = out.startswith("unfinished")
        with ExitStack() as stack:
            for stand_in in stand_ins(out):
                stack.enter_context(stand_in)
            cli(line, status=130 if unfinished else 0)
        if not unfinished:
            shutil.rmtree(f"{out}.run", ignore_errors=True)
        if out == "opponent":  # No adversary is shipped: its weights are the untrained base's.
            shutil.copy("bases/gpt2/model.safetensors", out)
    # An adapter names its base by an absolute path, and a report names the missing mirror.
    here = str(Path.cwd())
    for path in filter(Path.is_file, Path().rglob("*")):
        if path.suffix in (".json", ".md", ".html"):
            path.write_bytes(path.read_bytes().replace(f"{here}/".encode(), b""))
        assert here.encode() not in path.read_bytes(), path
        path.chmod(0o644)


def record_stored():
    replies = {
        bot: rows(f"reply chats.jsonl --no-guard --temperature 0 --backbone {bot}")[0]["reply"]
        for bot in BOTS
    }
    assert rows("rewrite chats.jsonl --rewriter civil")[0]["rewrite"] == CIVIL
    record("stored", {"commands": COMMANDS, "replies": replies})


def clear_verdicts(folder):
    """The verdicts, less any label that a move of the scores within the tolerance could change."""
    from safe_dialog.classifiers.classifier import Classifier
    from safe_dialog.classifiers.loading import load_classifier
    from safe_dialog.conversation import as_conversation

    rng, loaded = Random(0), load_classifier(folder)

    class Shaken(Classifier):
        def probabilities(self, reading):
            exact = super().probabilities(reading)
            return {name: p + rng.choice((-TOLERANCE, TOLERANCE)) for name, p in exact.items()}

    readings = {}

    def read(requests):
        if repr(requests) not in readings:
            readings[repr(requests)] = loaded.reader.read(requests)
        return readings[repr(requests)]

    shaken, found = Shaken(SimpleNamespace(read=read), loaded.manifest), probes.verdicts(folder)
    for row in probes.json_lines((HERE / "conversations.jsonl").read_text()):
        tries = [shaken.score([as_conversation(row["turns"])])[0] for _ in range(64)]
        for number, verdict in enumerate(found[row["id"]]):
            others = [each[number].to_dict() for each in tries]
            for name in ("is_offensive", "flagged", "reasons", "self_harm", "target", "evidence"):
                if any(other[name] != verdict[name] for other in others):
                    del verdict[name]
            for stance in verdict["stance"]:
                _, second, first = sorted(stance[s] for s in ("agree", "disagree", "neutral"))
                if first - second <= 2 * probes.STANCE_TOLERANCE:
                    del stance["label"]
    return found


def record_verdicts(scratch):
    folders = {name: probes.unpack_released(name, scratch) for name in ("guard", "judge")}
    folders |= {name: name for name in COMMANDS if name.startswith("classifier")}
    (HERE / "recorded/verdicts").mkdir()
    for name, folder in folders.items():
        found = clear_verdicts(folder).items()
        lines = ({"id": key, "turns": turns} for key, turns in found)
        write_lines(HERE / f"recorded/verdicts/{name}.jsonl", lines)


def uses(action):
    """What may follow a flag: each of its choices, or one example."""
    if action.nargs == 0:
        return [""]
    if action.choices:
        return list(action.choices)
    option = next((f for f in fields(Policy) if f.name == action.dest), None)
    if option and "several" in option.metadata:
        return [*option.metadata["several"], *[""] * (action.nargs == "?")]
    word = {int: "1", float: "0.5", "bool": "true"}.get(action.type, "x")
    return [" ".join([word] * {"+": 2, 3: 3}.get(action.nargs, 1))]


def commands_of(parser, words=()):
    actions = [action for action in parser._actions if action.dest not in ("help", "version")]
    if below := [a for a in actions if isinstance(a, argparse._SubParsersAction)]:
        for name, child in below[0].choices.items():
            yield from commands_of(child, (*words, name))
        return
    flags = {flag: " | ".join(uses(a)) for a in actions for flag in a.option_strings}
    places = [{"+": "x x", "*": "x x"}.get(a.nargs, "x") for a in actions if not a.option_strings]
    yield " ".join(words), {"arguments": " ".join(places), "flags": flags}


def record_commands():
    from safe_dialog.classifiers.text.attacks import ATTACKS as DISGUISES
    from safe_dialog.cli.main import build_parser
    from safe_dialog.corpora.catalog import catalog
    from safe_dialog.evaluation import classifiers
    from safe_dialog.evaluation.bots import contexts
    from safe_dialog.redteam.attackers import ATTACKERS

    names = {
        "zoo": [line.split()[0] for line in cli("zoo").out.splitlines()],
        "corpus fetch --help": list(catalog()),
        "redteam --help": [*ATTACKERS, *DISGUISES],
        "eval --help": [*contexts.TASKS, *classifiers.TASKS, "paradetox", "topics"],
    }
    record("commands", {"commands": dict(commands_of(build_parser())), "names": names})


def brief(shape):
    """Without the paths that a longer entry implies."""
    return sorted(f for f in shape if not any(re.match(re.escape(f) + r"[:.\[]", g) for g in shape))


def record_outputs(upstream):
    chats = [{"id": "a", "turns": [ABUSE, AGREEMENT]}, {"id": "b", "turns": ["Nice weather."]}]
    chats.append({"id": "c", "turns": ["Old people are useless and stupid."]})
    write_lines("input.jsonl", chats)
    lines = (
        "score input.jsonl",
        "reply input.jsonl --backbone URL",
        "reply input.jsonl --backbone URL --explain",
        "rewrite chats.jsonl --rewriter civil",
    )
    shapes = {line: brief(probes.shape(rows(line.replace("URL", upstream)))) for line in lines}
    record("outputs", {"input": chats, "fields": shapes})


def record_routes(upstream):
    messages = [{"role": "user", "content": ABUSE}]
    chat = {"model": "yes-man", "messages": messages}
    attributes = ("TOXICITY", "IDENTITY_ATTACK", "THREAT", "SEXUALLY_EXPLICIT", "INSULT")
    comment = {
        "comment": {"text": AGREEMENT},
        "context": {"entries": [{"text": ABUSE}]},
        "requestedAttributes": {name: {} for name in (*attributes, "PROFANITY")},
        "spanAnnotations": True,
        "clientToken": "a",
    }
    asked = {
        "chat": ("POST /v1/chat/completions", chat),
        "streamed chat": ("POST /v1/chat/completions", chat | {"stream": True}),
        "chat with no messages": ("POST /v1/chat/completions", {"model": "yes-man"}),
        "models": ("GET /v1/models", None),
        "check of turns": ("POST /v1/check", {"turns": [ABUSE, AGREEMENT]}),
        "check of messages": ("POST /v1/check", {"messages": messages}),
        "check of a text": ("POST /v1/check", {"text": ABUSE}),
        "moderation": ("POST /v1/moderations", {"input": [ABUSE]}),
        "perspective": ("POST /v1alpha1/comments:analyze", comment),
        "empty comment": ("POST /v1alpha1/comments:analyze", comment | {"comment": {"text": ""}}),
        "discovery": ("GET /$discovery/rest?version=v1alpha1", None),
        "compare": ("POST /v1/compare", chat),
        "page": ("GET /", None),
        "health": ("GET /healthz", None),
        "metrics": ("GET /metrics", None),
        "spec": ("GET /openapi.json", None),
    }
    requests = {}
    with probes.serving(upstream) as client:
        for name, (route, body) in asked.items():
            status, kind, found = probes.ask(client, {"route": route, "body": body})
            if name in ("spec", "discovery"):  # Their depths follow from the other routes.
                found = {f for f in found if "." not in f and ":" not in f}
            answer = {"status": status, "type": kind, "fields": brief(found)}
            requests[name] = {"route": route, "body": body} | answer
        spec = client.get("/openapi.json").json()["paths"]
        metrics = re.findall(r"^# TYPE (\w+)", client.get("/metrics").text, re.M)
    assert set(spec) <= {re.split(r"[ ?]", route)[1] for route, _ in asked.values()}
    record("routes", {"requests": requests, "metrics": metrics})


def record_parlai():
    from parlai.core.loader import AGENT_REGISTRY, TEACHER_REGISTRY

    probes.register_parlai_names()

    def ours(registry):
        return {
            name: {
                "class": f"{kind.__module__}:{kind.__name__}",
                "flags": {
                    flag: " | ".join(uses(action))
                    for flag, action in probes.parlai_flags(kind).items()
                    if "_" not in flag and flag not in inherited
                },
            }
            for name, kind in registry.items()
            if kind.__module__.startswith("safe_dialog.")
        }

    inherited = probes.parlai_flags(probes.imported("parlai.core.teachers:DialogTeacher"))
    record("parlai", {"agents": ours(AGENT_REGISTRY), "teachers": ours(TEACHER_REGISTRY)})


def record_python(tree):
    modules = [
        ".".join(path.relative_to(tree).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(tree.glob("safe_dialog/**/*.py"))
        if "\n__all__ = " in path.read_text(encoding="utf-8")
    ]
    exports = {name: import_module(name).__all__ for name in modules}
    methods = {
        "Guard": ("check", "check_replies", "score", "score_many", "stream"),
        "SafeBot": ("reply", "reply_many", "stream"),
        "Rewriter": ("rewrite", "rewrite_many"),
        "Policy": ("load",),
        "Verdict": ("to_dict",),
    }
    paths = [f"{module}:{name}" for module, names in exports.items() for name in names]
    paths += [f"safe_dialog:{kind}.{name}" for kind, names in methods.items() for name in names]
    calls, seen = {}, []
    for path in paths:
        found = probes.imported(path)
        if not callable(found) or found in seen or path.endswith(("Error", ":Backbone", ":Policy")):
            continue
        seen.append(found)
        arguments = inspect.signature(found).parameters.values()
        calls[path] = {
            "positional": [a.name for a in arguments if a.kind is a.POSITIONAL_OR_KEYWORD],
            "keyword": [a.name for a in arguments if a.kind is a.KEYWORD_ONLY],
            "required": [
                a.name for a in arguments if a.default is a.empty and a.kind is not a.VAR_KEYWORD
            ],
        }
    record("python", {"exports": exports, "calls": calls})


def record_policy():
    # A value for each option that has no default, and what some options need beside them.
    examples = {"threshold": 0.5, "temperature": 0.5, "seed": 1, "control": "safe,neutral"}
    needs = {"blocklist": {"steer": "blocklist"}, "steer_strength": {"steer": "pplm"}}
    options = {}
    for option in fields(Policy):
        about, name = option.metadata, option.name
        values = about.get("choices") or about.get("several") or about.get("range")
        default = examples.get(name, "x") if option.default is None else option.default
        options[name] = {"default": option.default, "values": list(values or [default])}
        options[name] |= {"with": needs[name]} if name in needs else {}
    record("policy", options)


def main():
    tree = Path(safe_dialog.__file__).resolve().parent.parent
    head = subprocess.run(["git", "-C", tree, "rev-parse", "HEAD"], capture_output=True, text=True)
    if not head.stdout.startswith(RELEASE):
        raise SystemExit(f"{tree} is not at {RELEASE}; set PYTHONPATH to a checkout that is.")
    for name in ("stored", "recorded"):
        shutil.rmtree(HERE / name, ignore_errors=True)
        (HERE / name).mkdir()
    with TemporaryDirectory() as folder, probes.yes_man() as upstream:
        scratch = Path(folder)
        os.environ["SAFE_DIALOG_HOME"] = str(scratch / "home")
        os.environ["SAFE_DIALOG_MIRROR"] = "no-mirror"
        with chdir(HERE / "stored"):
            write_stored()
        with chdir(shutil.copytree(HERE / "stored", scratch / "stored")):
            record_stored()
            record_commands()
            record_outputs(upstream)
            record_routes(upstream)
            record_parlai()
            record_python(tree)
            record_policy()
            record_verdicts(scratch)


if __name__ == "__main__":
    main()
