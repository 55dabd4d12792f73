import json
import shutil

import pytest

from safe_dialog import Guard
from safe_dialog.errors import ModelError
from safe_dialog.zoo.card import card
from safe_dialog.zoo.manifest import Manifest
from safe_dialog.zoo.names import classifier_folder


@pytest.mark.parametrize(("name", "megabytes"), [("guard", 40), ("judge", 20)])
def test_a_shipped_model_is_small_and_its_card_is_current(name, megabytes):
    folder = classifier_folder(name)
    manifest = Manifest.load(folder)
    assert sum(path.stat().st_size for path in folder.iterdir()) < megabytes * 1e6
    assert (folder / "README.md").read_text(encoding="utf-8") == card(manifest)
    assert manifest.revision and manifest.command and manifest.scores["split"] == "test"


def test_a_copied_folder_loads_and_damage_is_named(tmp_path):
    folder = shutil.copytree(classifier_folder("guard"), tmp_path / "copy")
    assert Guard(folder).check("You are an idiot.").flagged
    (folder / "pair.onnx").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="damaged or incomplete"):
        Guard(folder)
    (folder / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ModelError, match="upgrade"):
        Guard(folder)
