"""Any corpus layout -> the utterance table."""

from pathlib import Path

from affectmake.corpus.rows import build_corpus
from affectmake.corpus.utterance import Corpus
from affectmake.errors import UserError, listing
from affectmake.registry import modules_of


def read_corpus(path: Path) -> Corpus:
    if not path.exists():
        raise UserError(f"the corpus {path} does not exist")
    layouts = modules_of("affectmake.corpus.layouts")
    for layout in layouts:
        if source := layout.find(path):
            return build_corpus(source, layout.NAME, layout.read(source))
    looked_for = [f"{layout.NAME}: {layout.LOOKS_FOR}" for layout in layouts]
    raise UserError(
        listing(f"{path} is in no layout that affectmake reads. Looked for", looked_for)
    )
