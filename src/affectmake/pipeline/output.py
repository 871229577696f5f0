"""The output folder."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affectmake.corpus.utterance import Corpus, folder_of
from affectmake.errors import UserError
from affectmake.files import (
    read_json,
    remove_unfinished,
    sha256_of,
    visible,
    write_bytes,
    write_json,
)
from affectmake.lease import Lease
from affectmake.tables import format_table

CATALOGUE = "models.json"
OWN_NAMES = (
    *(f"{name}.csv" for name in ("utterances", "problems", "metrics", "summary", "predictions")),
    *("run.json", CATALOGUE, "report.html", "tables.tex", "features", "store", ".affectmake"),
)


@dataclass(frozen=True)
class Output:
    root: Path

    def feature(self, name: str) -> Path:
        return self.root / "features" / f"{name}.h5"

    def record(self, name: str) -> Path:
        """One of our own notes on the last run. Losing it costs no computation."""
        return self.root / ".affectmake" / f"{name}.json"

    def finished_run(self) -> dict[str, Any]:
        if not (run := read_json(self.root / "run.json")):
            raise UserError(f"{self.root} is not the output folder of a run: it has no run.json")
        if not run["finished"]:
            raise UserError(f"the last run into {self.root} has not finished. Wait, or repeat it.")
        return run

    def unedited(self, name: str) -> Path:
        digests = read_json(self.record("published")).get("tables", {})
        digests["utterances.csv"] = read_json(self.record("utterances")).get("sha256")
        if not self.holds({name: digests.get(name)}):
            raise UserError(
                f"{self.root / name} is not as a run left it. Repeat the run, which restores it."
            )
        return self.root / name

    def holds(self, digests: Mapping[str, str | None]) -> bool:
        paths = {self.root / name: digest for name, digest in digests.items()}
        return all(path.is_file() and sha256_of(path) == own for path, own in paths.items())

    def owns(self, path: Path) -> bool:
        """Whether a run writes there."""
        parts = path.relative_to(self.root).parts if path.is_relative_to(self.root) else ()
        return bool(parts) and parts[0] in OWN_NAMES

    def feature_names(self) -> list[str]:
        return list(visible(self.feature("any").parent, ".h5"))

    def feature_attributes(self, name: str) -> dict[str, Any]:
        """Empty if the file is missing or damaged."""
        from affectmake.store.feature_file import FeatureFile

        try:
            with FeatureFile(self.feature(name)) as file:
                return dict(file.attributes)
        except OSError:
            return {}

    @contextmanager
    def lock(self) -> Iterator[None]:
        """A killed run leaves nothing to unlock."""
        with Lease(self.record("any").parent / "leases", "run") as lease:
            for holder in lease.others():
                raise UserError(f"another run is writing to {self.root} ({holder})")
            for folder in (self.root, self.feature("any").parent, self.record("any").parent):
                remove_unfinished(folder)
            yield

    def refuse_own_input(self, corpus: Corpus) -> None:
        if self.root.resolve() == folder_of(corpus.source).resolve() and (
            corpus.source.name == "utterances.csv" or corpus.layout != "manifest"
        ):
            raise UserError(
                f"{self.root} holds the corpus, and the utterances.csv written there would take "
                "its place. Choose another output folder, or run on a copy of the table."
            )

    def write_utterances(self, corpus: Corpus) -> None:
        """Someone may have typed labels into the last one, so a changed file is kept."""
        path, content = self.root / "utterances.csv", format_table(corpus.columns, corpus.rows())
        digest = hashlib.sha256(content).hexdigest()
        ours = (digest, read_json(self.record("utterances")).get("sha256"))
        if path.is_file() and (found := sha256_of(path)) not in ours:
            kept = path.rename(path.with_name(f"utterances.edited-{found[:8]}.csv"))
            print(f"{path} was edited by hand, and is kept as {kept.name}", flush=True)
        write_bytes(path, content)
        write_json(self.record("utterances"), {"sha256": digest})
