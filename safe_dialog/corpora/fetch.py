"""Download a corpus once into the cache, checksummed, resuming where a download broke off."""

import os
import shutil
from pathlib import Path

from safe_dialog.corpora.catalog import catalog
from safe_dialog.errors import CorpusError, first_line, require_choice
from safe_dialog.storage import cache_home, file_digest

UPSTREAM = "https://raw.githubusercontent.com"
ATTEMPTS = 3


def fetch(name: str) -> list[Path]:
    """The local paths of all of a corpus's files."""
    require_choice("The corpus", name, catalog())
    corpus = catalog()[name]
    return [fetch_pinned(f"{corpus.root}/{path}", pin) for path, pin in corpus.files.items()]


def fetch_file(name: str, file_name: str) -> Path:
    corpus = catalog()[name]
    # Some corpora have the same name in several folders; taking the first would hide that.
    (path,) = (path for path in corpus.files if Path(path).name == file_name)
    return fetch_pinned(f"{corpus.root}/{path}", corpus.files[path])


def fetch_pinned(relative: str, checksum: str) -> Path:
    from filelock import FileLock

    target = cache_home() / "corpora" / relative
    if _matches(target, checksum):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(target.name + ".part")
    host = os.environ.get("SAFE_DIALOG_MIRROR") or UPSTREAM
    with FileLock(f"{target}.lock"):
        if _matches(target, checksum):
            return target
        if host.startswith(("http://", "https://")):
            _download(f"{host.rstrip('/')}/{relative}", partial, checksum)
        else:
            _copy(Path(host).expanduser() / relative, partial)
        if not _matches(partial, checksum):
            partial.unlink()
            raise CorpusError(
                f"{relative} from {host} fails its checksum, so it is damaged or another "
                "version; set SAFE_DIALOG_MIRROR to a folder or URL with an exact copy."
            )
        partial.replace(target)
    return target


def _matches(path: Path, checksum: str) -> bool:
    return path.is_file() and file_digest(path) == checksum


def _copy(source: Path, partial: Path) -> None:
    if not source.is_file():
        raise CorpusError(
            f"The mirror has no {source}; point SAFE_DIALOG_MIRROR at a folder laid out as "
            "<owner>/<repo>/<commit>/<path>, or unset it to download."
        )
    shutil.copyfile(source, partial)


def _download(url: str, partial: Path, checksum: str) -> None:
    import httpx

    failure = ""
    for _ in range(ATTEMPTS):
        resumed = partial.exists()
        try:
            _continue_download(url, partial)
        except httpx.HTTPError as error:
            failure = first_line(error)
            continue
        if not resumed or _matches(partial, checksum):
            return
        partial.unlink()  # The part we kept was bad: start again.
        failure = "the resumed file was damaged"
    raise CorpusError(
        f"Can't download {url} ({failure}); check the network and run again, or set "
        "SAFE_DIALOG_MIRROR to a folder or URL that holds <owner>/<repo>/<commit>/<path>."
    )


def _continue_download(url: str, partial: Path) -> None:
    import httpx
    from tqdm import tqdm

    have = partial.stat().st_size if partial.exists() else 0
    # Offsets count the file's own bytes, so the transfer must not be compressed.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with httpx.stream("GET", url, headers=headers, timeout=30, follow_redirects=True) as response:
        if have and response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        appending = response.status_code == httpx.codes.PARTIAL_CONTENT
        size = int(response.headers.get("content-length", 0)) or None
        with (
            partial.open("ab" if appending else "wb") as file,
            tqdm(desc=partial.stem, total=size, unit="B", unit_scale=True, disable=None) as bar,
        ):
            for chunk in response.iter_bytes():
                bar.update(file.write(chunk))
