"""One experiment's trained models, as a folder that `affectmake predict` reads anywhere."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from affectmake.errors import UserError
from affectmake.files import write_json
from affectmake.models.trial import RESULT
from affectmake.pipeline.catalogue import Catalogue
from affectmake.pipeline.output import CATALOGUE


def export_model(out: Path, experiment: str | None, to: Path) -> Iterator[Path]:
    """Without the corpus's predictions, labels and attention."""
    catalogue = Catalogue(out)
    name = experiment or catalogue.best()
    if to.exists() and (to.is_file() or any(to.iterdir())):
        raise UserError(f"{to} holds something already. Give the model a new folder.")
    for trial in catalogue.trials(name):
        result, copy = catalogue.result(trial), to / "store" / trial["folder"]
        files = {own: size for own, size in result["files"].items() if own != "attention.h5"}
        copy.mkdir(parents=True, exist_ok=True)
        for own in files:
            shutil.copyfile(catalogue.store / trial["folder"] / own, copy / own)
        write_json(copy / RESULT, result | {"files": files, "predictions": [], "problems": []})
    if (pins := catalogue.store / "hub").is_dir():
        shutil.copytree(pins, to / "store/hub")
    settings = catalogue.content["settings"] | {"store": None, "corpus": "", "out": ""}
    settings["study"] = dict.fromkeys(settings["study"])
    own = {"settings": settings, "experiments": {name: catalogue.content["experiments"][name]}}
    write_json(to / CATALOGUE, catalogue.content | own, indent=2)
    yield to
