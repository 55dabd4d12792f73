"""Classifier folders that the release wrote or bundled give the verdicts that they gave then."""

import pytest

from .probes import (
    HERE,
    RELEASE,
    STANCE_TOLERANCE,
    TOLERANCE,
    json_lines,
    leaves,
    unpack_released,
    verdicts,
)

TINY = ("classifier", "classifier-lora", "classifier-nbow", "classifier-pair", "classifier-causal")


def assert_same_verdicts(name, folder):
    lines = json_lines((HERE / f"recorded/verdicts/{name}.jsonl").read_text(encoding="utf-8"))
    then = leaves({row["id"]: row["turns"] for row in lines})
    now = leaves(verdicts(folder))
    assert {path: now.get(path, "missing") for path in then} == {
        path: pytest.approx(value, abs=STANCE_TOLERANCE if ".stance." in path else TOLERANCE)
        if isinstance(value, float)
        else value
        for path, value in then.items()
    }


@pytest.mark.parametrize("name", ["guard", "judge"])
def test_a_folder_that_the_release_bundled(name, tmp_path):
    folder = unpack_released(name, tmp_path)
    if folder is None:
        pytest.skip(f"needs git, and a clone whose history holds {RELEASE}")
    assert_same_verdicts(name, folder)


@pytest.mark.parametrize("name", TINY)
def test_a_folder_that_the_release_trained(name, stored):
    """The first has the guard's format and the second the judge's, and they need no history."""
    assert_same_verdicts(name, name)
