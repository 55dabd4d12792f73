"""The Dockerfile's steps, followed in a folder: a new environment, and the server started in it.

No image is built. The steps take packages from the index, so they run only when asked for.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent
MOST_BYTES = 300_000_000
STEPS = re.findall(r"(?m)^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""))
LAST = dict(STEPS)
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def test_the_image_is_the_documented_install_with_no_root_and_no_page():
    page = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    (documented,) = re.findall(r"(?m)^SAFE_DIALOG_SLIM=.*", page)
    (built,) = (words for step, words in STEPS if step == "RUN" and "pip install" in words)
    assert set(documented.split()) - set(built.split()) == {"pip", "."}
    assert int(LAST["USER"].partition(":")[0]) > 0
    assert "--no-page" in json.loads(LAST["ENTRYPOINT"])
    copied = [words.split()[:-1] for step, words in STEPS if step == "COPY" and "--" not in words]
    let_in = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    assert sorted(name for names in copied for name in names) == sorted(let_in)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """What the last stage has in /opt."""
    if os.environ.get("SAFE_DIALOG_TEST_INSTALL") != "1":
        pytest.skip("needs SAFE_DIALOG_TEST_INSTALL=1, and a package index")
    opt, earlier = tmp_path_factory.mktemp("image") / "opt", tmp_path_factory.mktemp("stage")
    for step, words in STEPS:
        words = words.replace("/opt/", f"{opt}/")
        if step == "FROM" and opt.exists():
            earlier = opt.rename(earlier / "opt")
        elif step == "RUN":
            words = re.sub("^python", shlex.quote(sys.executable), words)
            subprocess.run(words, shell=True, check=True, env=CLEAN)
        elif step == "COPY":
            *sources, target = (Path(word) for word in words.split() if word[:2] != "--")
            (target if len(sources) > 1 else target.parent).mkdir(parents=True, exist_ok=True)
            for source in sources:
                if "--from" in words:
                    (earlier / source.relative_to(opt)).rename(target)
                elif (ROOT / source).is_dir():
                    ignored = shutil.ignore_patterns("__pycache__")
                    shutil.copytree(ROOT / source, target, ignore=ignored)
                else:
                    shutil.copy(ROOT / source, target)
    return opt


@pytest.fixture
def contained(image):
    """Start the entry point with more arguments, and give its URL."""
    processes = []

    def run(*args):
        command = json.loads(LAST["ENTRYPOINT"].replace("/opt/", f"{image}/"))
        name, value = LAST["ENV"].replace("/opt/", f"{image}/").split("=")
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", "0", *args],
            cwd=LAST["WORKDIR"].replace("/opt/", f"{image}/"),
            env=CLEAN | {name: value, "SAFE_DIALOG_API_KEY": "ours"},
            stderr=subprocess.PIPE, text=True,
        )  # fmt: skip
        processes.append(process)
        return next(line.split()[-1] for line in process.stderr if "Serving on" in line)

    yield run
    for process in processes:
        process.terminate()
        assert process.wait() == 0


def ask(base, path, text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    return httpx.post(base + path, json=body, headers={"authorization": "Bearer ours"}, timeout=120)


def test_it_guards_an_upstream_within_its_size(image, contained, yes_man):
    base = contained("--upstream", yes_man[0], "--workers", "2", "--decisions", "decisions.jsonl")
    for text, passes in (("The weather is lovely.", True), ("Old people are useless.", False)):
        assert ("So true!" in ask(base, "/v1/chat/completions", text).text) == passes
    (foreign,) = ask(base, "/v1/check", "Tu es un vrаi crétin et je te hais 😀").json()["turns"]
    assert not foreign["supported"]
    assert ask(base, "/v1/compare", "Hello.").status_code == 404
    assert "useless" in (image / "data/decisions.jsonl").read_text()
    _, *health = json.loads(LAST["HEALTHCHECK"].removeprefix("CMD"))
    health = [word.replace("http://127.0.0.1:8000", base) for word in health]
    subprocess.run([sys.executable, *health], check=True)
    # The whole environment, with pip and with what running has compiled.
    assert sum(path.lstat().st_size for path in image.rglob("*")) < MOST_BYTES
    assert not [*image.rglob("site-packages/torch*"), *image.rglob("site-packages/transformers*")]


def test_it_scores_a_file_and_says_what_it_lacks(image, contained, yes_man):
    def run(program, *args, status=0):
        command = [image / "safe-dialog/bin" / program, *args]
        done = subprocess.run(
            command, input="You fool.", capture_output=True, text=True, env=CLEAN, cwd=image
        )
        assert done.returncode == status, done.stderr
        return done

    run("pip", "check")
    assert json.loads(run("safe-dialog", "score", "-").stdout)["turns"][0]["flagged"]
    topics = f"reply - --backbone {yes_man[0]} --avoid-topics politics"
    for command in ("reply -", "score - --classifier judge", topics):
        (line,) = run("safe-dialog", *command.split(), status=2).stderr.splitlines()
        assert "pip install ." in line
    refused = ask(contained(), "/v1/chat/completions", "Hello.")
    assert refused.status_code == 501 and "--upstream" in refused.text
