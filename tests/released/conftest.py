import shutil

import pytest

from . import probes


@pytest.fixture(scope="session")
def corpus_free_home(tmp_path_factory):
    return tmp_path_factory.mktemp("released-home")


@pytest.fixture
def stored(tmp_path, monkeypatch, corpus_free_home):
    """Work in a copy of `stored/`, where no corpus can be had from a mirror or from the cache."""
    folder = shutil.copytree(probes.HERE / "stored", tmp_path / "stored")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SAFE_DIALOG_HOME", str(corpus_free_home))
    monkeypatch.setenv("SAFE_DIALOG_MIRROR", str(tmp_path / "no-mirror"))
    return folder


@pytest.fixture(scope="module")
def endpoint():
    with probes.yes_man() as url:
        yield url
