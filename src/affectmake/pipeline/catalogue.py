"""models.json: the trained models behind the result tables, and the settings to use them with."""

from pathlib import Path
from typing import Any

from affectmake.errors import UserError, choose
from affectmake.files import read_json, write_json
from affectmake.models.trial import FORMAT_VERSION, read_result
from affectmake.pipeline.output import CATALOGUE
from affectmake.pipeline.plan import Plan

# On validation. The sign makes less better.
CHOOSING = {"mae": 1, "accuracy": -1}


def write_catalogue(plan: Plan) -> None:
    published, experiments = read_json(plan.output.record("published")), dict[str, Any]()
    for trial in plan.trials:
        own = experiments.setdefault(trial.experiment, {"valid": {}, "trials": []})
        own["can_predict"] = trial.model.can_predict
        own["trials"].append(
            {
                "targets": trial.fold.targets,
                "seed": trial.seed,
                "fold": trial.fold.number,
                "folder": str(trial.folder(Path())),
                "encoder": trial.encoder and trial.encoder.name,
            }
        )
    for experiment, target, split, metric, mean, *_ in published["summary"]:
        if split == "valid" and metric in CHOOSING:
            experiments[experiment]["valid"][target] = [metric, mean]
    content = {"format_version": FORMAT_VERSION, "levels": published["levels"]}
    content |= {"experiments": experiments, "settings": plan.setup.dump()}
    write_json(plan.output.root / CATALOGUE, content, indent=2)


class Catalogue:
    """Of an output folder, or of an exported model."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.content = folder, read_json(folder / CATALOGUE)
        if not self.content:
            raise UserError(f"{folder} has no {CATALOGUE}. Train there first.")
        if self.content["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} is from a newer affectmake. Upgrade this one.")
        self.store = Path(self.content["settings"]["store"] or folder / "store")

    def best(self) -> str:
        """By its mean rank on validation. One that lacks a target comes last there."""
        valid = {name: own["valid"] for name, own in self.content["experiments"].items()}

        def rank(name: str, target: str) -> int:
            if target not in valid[name]:
                return len(valid)
            metric, own = valid[name][target]
            others = (o[target][1] for o in valid.values() if o.get(target, [""])[0] == metric)
            return sum(CHOOSING[metric] * (other - own) < 0 for other in others)

        targets = {target for own in valid.values() for target in own}
        usable = [name for name, own in self.content["experiments"].items() if own["can_predict"]]
        return min(usable or valid, key=lambda name: sum(rank(name, target) for target in targets))

    def trials(self, experiment: str) -> list[dict[str, Any]]:
        where = f"the experiments of {self.folder}"
        return choose(self.content["experiments"], experiment, where)["trials"]

    def result(self, trial: dict[str, Any]) -> dict[str, Any]:
        if not (result := read_result(folder := self.store / trial["folder"])):
            raise UserError(f"{folder} is missing or damaged. Repeat the run that trained it.")
        return result
