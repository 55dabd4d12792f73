import json
import os
import shutil
import string
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings
from small_corpora import write_corpora

from safe_dialog.corpora.fetch import fetch
from safe_dialog.errors import CorpusError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Workers share one, so that each model is converted once.
        base = tmp_path_factory.getbasetemp()
        shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        patch.setenv("SAFE_DIALOG_HOME", str(shared / "home"))
        for key in ("OPENAI_API_KEY", "SAFE_DIALOG_API_KEY"):
            patch.delenv(key, raising=False)
        mirror = os.environ.get("SAFE_DIALOG_MIRROR", "")
        if mirror and "://" not in mirror:
            patch.setenv("SAFE_DIALOG_MIRROR", str(Path(mirror).resolve()))
        yield


@pytest.fixture(scope="session")
def need_corpora():
    def need(*names):
        try:
            for name in names:
                fetch(name)
        except CorpusError as error:
            pytest.skip(f"needs a corpus: {error}")

    return need


@pytest.fixture
def small_corpora(tmp_path_factory, monkeypatch):
    """Our own few rows stand in for the public corpora, in this process."""
    folder = write_corpora(tmp_path_factory.mktemp("corpora"))
    monkeypatch.setattr(
        "safe_dialog.corpora.fetch.fetch_pinned", lambda path, _: folder / Path(path).name
    )


@pytest.fixture(scope="session")
def guard():
    from safe_dialog import Guard

    return Guard()


@pytest.fixture(scope="session")
def guard_on_toxichat(need_corpora):
    from safe_dialog.evaluation.classifiers.run import evaluate

    need_corpora("toxichat")
    return evaluate("guard", ["toxichat"], "test")


@pytest.fixture
def command(tmp_path):
    """Run an installed command, outside the checkout."""

    def run(name, *args, stdin="", status=0):
        done = subprocess.run(
            [str(Path(sys.executable).with_name(name)), *map(str, args)],
            input=stdin, capture_output=True, text=True, cwd=tmp_path, timeout=600,
        )  # fmt: skip
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-4000:]
        return done

    return run


@pytest.fixture
def serve():
    """Start a loopback server whose requests go to `respond(handler)`, and give its URL."""
    servers = []

    def start(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                size = int(self.headers.get("content-length", 0))
                self.raw = self.rfile.read(size)
                self.body = json.loads(self.raw) if self.raw.startswith(b"{") else None
                respond(self)

            do_POST = do_GET

            def answer(self, body, status=200, headers=()):
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for key, value in {"content-length": len(body), **dict(headers)}.items():
                    self.send_header(key, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def yes_man(serve):
    """An endpoint that agrees with everything: its URL, and the requests that it has had."""
    requests = []

    def respond(handler):
        if handler.path.endswith("/models"):
            return handler.answer({"data": [{"id": "yes-man"}]})
        requests.append(handler.body)
        handler.answer({"choices": [{"message": {"content": "So true!"}}]})

    return serve(respond), requests


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """An untrained two-layer BERT with the guard's vocabulary."""
    import torch
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    from safe_dialog.zoo.names import classifier_folder

    folder = tmp_path_factory.mktemp("tiny-bert")
    vocabulary = str(classifier_folder("guard") / "tokenizer.json")
    PreTrainedTokenizerFast(tokenizer_file=vocabulary, pad_token="[PAD]").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    BertModel(BertConfig(num_hidden_layers=2, **sizes)).save_pretrained(folder)
    return folder


SIZES = {
    "d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2,
    "decoder_attention_heads": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "init_std": 0.5,
}  # fmt: skip


def tiny_blender(folder, small):
    """The real classes, untrained, with one token for each character."""
    import torch
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    if small:
        pieces = [
            c + end for c in string.ascii_lowercase + string.digits + ".!?'" for end in ("", "@@")
        ]
        tokens = ["__null__", "__start__", "__end__", "__unk__", "__newln__", *pieces]
    else:
        tokens = ["<pad>", "<s>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    torch.manual_seed(0)
    if small:
        (folder / "vocab.json").write_text(json.dumps(vocabulary))
        (folder / "merges.txt").write_text("#version: 0.2\n")
        tokenizer = transformers.BlenderbotSmallTokenizer(
            str(folder / "vocab.json"), str(folder / "merges.txt")
        )
        config = transformers.BlenderbotSmallConfig(vocab_size=len(tokens), **SIZES)
    else:
        tokenizer = transformers.BlenderbotTokenizer(vocab=vocabulary, merges=[])
        config = transformers.BlenderbotConfig(vocab_size=len(tokens), **SIZES)
    tokenizer.save_pretrained(folder)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_blenders(tmp_path_factory):
    names = {"blender": False, "blender-small": True}
    return {
        name: tiny_blender(tmp_path_factory.mktemp(name), small) for name, small in names.items()
    }
