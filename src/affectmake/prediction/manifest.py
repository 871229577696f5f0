"""The utterances to predict, as a manifest."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from affectmake.corpus import read_corpus
from affectmake.corpus.utterance import AUDIO_FILE, COLUMNS
from affectmake.errors import UserError
from affectmake.files import read_json, sha256_of
from affectmake.pipeline.output import Output
from affectmake.settings import Setup
from affectmake.tables import read_own_table, write_table

Cells = dict[str, str]


def write_manifest(
    setup: Setup, media: Sequence[Path], out: Path, has_context: bool
) -> tuple[set[str], set[str]]:
    """Gives the ids that come from the model's corpus, and those that are only context for them.

    A recording of the corpus that the model was trained in keeps its utterances and transcripts.
    """
    known, rows = _known(Output(out)), dict[str, Cells]()
    borrowed, familiar = set(), set()
    for path in dict.fromkeys(path.absolute() for path in media):
        if not path.exists():
            raise UserError(f"{path} does not exist")
        corpus = read_corpus(path, setup.settings.segment)
        taken = {*rows, *(row["video"] for row in rows.values())}
        for u in corpus.utterances:
            if u.is_uncut and u.media and known and (own := known.get(sha256_of(u.media))):
                rows |= {row["id"]: _apart(row) | {"media": str(u.media)} for row in own}
                borrowed |= {_apart(row)["video"] for row in own}
                familiar |= {row["id"] for row in own}
                continue
            row = _apart(u.cells() | ({} if corpus.has_own_split else {"split": ""}))
            if {row["id"], row["video"]} & taken:  # the same name in another folder
                row |= {column: f"{path}/{row[column]}" for column in ("id", "video")}
            rows[row["id"]] = row
    context = {
        row["id"]: _apart(row)
        for own in (known.values() if has_context else ())
        for row in own
        if _apart(row)["video"] in borrowed
        and row["id"] not in rows
        and Path(row["media"]).exists()
    }
    columns = [column for column in (*COLUMNS, AUDIO_FILE) if column not in ("label", "split")]
    table = ([row.get(column, "") for column in columns] for row in (rows | context).values())
    write_table(setup.settings.corpus, columns, table)
    return familiar, set(context)


def _known(output: Output) -> dict[str, list[Cells]]:
    """The rows of its utterances.csv, by the digest of their recording."""
    inputs, known = read_json(output.record("history")).get("utterances", {}), defaultdict(list)
    for row in read_own_table(output.unedited("utterances.csv")) if inputs else ():
        if digest := inputs.get(row["id"], {}).get("recording"):
            known[digest].append(row)
    return known


def _apart(row: Cells) -> Cells:
    """As in training, no context crosses from one split to another."""
    return row | {"video": f"{row['video']} {row['split']}".strip()}
