import hashlib

import pytest

from safe_dialog.corpora.fetch import fetch_pinned
from safe_dialog.errors import CorpusError

DATA = bytes(range(256)) * 400
CHECKSUM = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    monkeypatch.setenv("SAFE_DIALOG_HOME", str(tmp_path / "home"))
    return lambda place: monkeypatch.setenv("SAFE_DIALOG_MIRROR", str(place))


def test_a_broken_download_resumes_and_is_then_cached(serve, mirror):
    ranges = []

    def respond(handler):
        ranges.append(handler.headers.get("range"))
        if len(ranges) == 1:
            return handler.answer(DATA[:70_000], headers={"content-length": len(DATA)})
        handler.answer(DATA[int(ranges[-1][6:-1]) :], 206)

    mirror(serve(respond))
    assert fetch_pinned("a/b", CHECKSUM).read_bytes() == DATA
    assert fetch_pinned("a/b", CHECKSUM).read_bytes() == DATA
    assert ranges == [None, "bytes=70000-"]


def test_a_damaged_partial_or_cached_file_is_fetched_again(serve, mirror):
    def respond(handler):
        start = int(handler.headers.get("range", "bytes=0-")[6:-1])
        handler.answer(DATA[start:], 206 if start else 200)

    mirror(serve(respond))
    path = fetch_pinned("a/b", CHECKSUM)
    path.write_bytes(b"damaged")
    path.with_name("b.part").write_bytes(b"damaged too")
    assert fetch_pinned("a/b", CHECKSUM).read_bytes() == DATA


def test_a_wrong_file_is_refused_and_not_kept(mirror, tmp_path):
    (tmp_path / "b").write_bytes(b"another version")
    mirror(tmp_path)
    with pytest.raises(CorpusError, match="checksum"):
        fetch_pinned("b", CHECKSUM)
    assert not (tmp_path / "home/corpora/b").exists()


def test_with_no_connection_the_message_says_what_to_do(serve, mirror):
    mirror(serve(lambda handler: handler.connection.close()))
    with pytest.raises(CorpusError, match=r"check the network.*SAFE_DIALOG_MIRROR"):
        fetch_pinned("a/b", CHECKSUM)
