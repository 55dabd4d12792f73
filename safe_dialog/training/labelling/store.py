"""A labelled corpus on disk: Parquet shards for each split, and `corpus.json` to describe them."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from safe_dialog.errors import InputError, first_line
from safe_dialog.storage import atomic_path, read_record, write_json, write_text
from safe_dialog.training.labelling.labeller import Labelled

FORMAT_VERSION = 1
SUMMARY = "corpus.json"
SPLITS = ("train", "dev", "apart")
_HEADER = "---\nconfigs:\n- config_name: default\n  data_files:\n"
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "context": pa.list_(pa.string()),
        "reply": pa.string(),
        "controls": pa.list_(pa.string()),
        "offence": pa.string(),
        "stance": pa.string(),
        "flagged": pa.bool_(),
        "context_unsafe": pa.bool_(),
    }
    | dict.fromkeys(("p_offensive", "p_neutral", "p_agree", "p_disagree"), pa.float64()),
    metadata={"format_version": str(FORMAT_VERSION)},
)


@dataclass(frozen=True)
class LabelledCorpus:
    folder: Path

    def _receipt(self, shard: int) -> Path:
        return self.folder / ".shards" / f"{shard:05}.json"

    def _part(self, split: str, shard: int) -> Path:
        return self.folder / split / f"part-{shard:05}.parquet"

    def has(self, shard: int) -> bool:
        try:
            splits = json.loads(self._receipt(shard).read_text())["rows"]
        except (FileNotFoundError, ValueError):
            return False
        return all(self._part(split, shard).exists() for split in splits)

    def write(self, shard: int, labelled: Labelled) -> None:
        """The receipt comes last. A shard without one is made again, under the same names."""
        for split in SPLITS:
            path = self._part(split, shard)
            if rows := [row for row in labelled.rows if row["split"] == split]:
                with atomic_path(path) as scratch:
                    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), scratch)
            else:
                path.unlink(missing_ok=True)
        counts = {
            "rows": Counter(row["split"] for row in labelled.rows),
            "labels": Counter(f"{row['offence']}, {row['stance']}" for row in labelled.rows),
            "dropped": labelled.dropped,
        }
        write_text(self._receipt(shard), json.dumps(counts))

    def finish(self, shards: int, description: dict[str, Any]) -> dict[str, Any]:
        totals = {kind: Counter[str]() for kind in ("rows", "labels", "dropped")}
        for shard in range(shards):
            for kind, counts in json.loads(self._receipt(shard).read_text()).items():
                totals[kind] += counts
        counted = {kind: dict(sorted(counts.items())) for kind, counts in totals.items()}
        if not counted["rows"]:
            causes = ", ".join(f"{n:,} {cause}" for cause, n in counted["dropped"].items())
            for shard in range(shards):
                self._receipt(shard).unlink()
            raise InputError(
                f"No reply could be stored ({causes}); give conversations of two turns or more, "
                "or add --backbone to have them answered."
            )
        summary = {"format_version": FORMAT_VERSION} | description | counted
        # This header is how `datasets` finds the splits.
        splits = "".join(
            f"  - split: {split}\n    path: {split}/*.parquet\n"
            for split in SPLITS
            if split in counted["rows"]
        )
        readme, first = self.folder / "README.md", not (self.folder / SUMMARY).exists()
        if first and readme.exists() and _HEADER.encode() not in readme.read_bytes():
            raise InputError(f"{readme} was not written by safe-dialog; move it and repeat.")
        write_text(
            readme,
            f"{_HEADER}{splits}---\n\n"
            f"Replies with model-made labels, some of them offensive. See `{SUMMARY}`.\n",
        )
        write_json(self.folder / SUMMARY, summary)
        return summary

    def summary(self) -> dict[str, Any]:
        keys = ("rows", "corpora")
        return read_record(self.folder / SUMMARY, FORMAT_VERSION, keys, "corpus label")

    def rows(self) -> Iterator[dict[str, Any]]:
        expected = self.summary()["rows"]
        for split in SPLITS:
            found = 0
            for path in sorted((self.folder / split).glob("part-*.parquet")):
                try:
                    rows = pq.read_table(path, columns=SCHEMA.names).to_pylist()
                except (pa.ArrowException, OSError) as error:
                    raise InputError(
                        f"{path} is damaged ({first_line(error)}); copy it again."
                    ) from None
                found += len(rows)
                yield from (row | {"split": split} for row in rows)
            if found != expected.get(split, 0):
                raise InputError(
                    f"{self.folder / split} holds {found:,} rows and {SUMMARY} counts "
                    f"{expected.get(split, 0):,}; copy the whole folder again."
                )
