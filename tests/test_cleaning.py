"""`affectmake clean` on a store that two output folders share."""

import os
import shutil

import pytest
from support import (
    TOYS,
    as_arguments,
    assert_same_results,
    cli,
    noise_corpus,
    read_rows,
    read_run,
    run_here,
    write_rows,
)

from affectmake.errors import UserError
from affectmake.store.cleaning import clean
from affectmake.store.feature_file import FeatureFile

TRAIN = {"models": ["mean"], "baselines": []}


def stored(store):
    entries = {}
    for pack in store.glob("features/*/*.h5"):
        with FeatureFile(pack) as file:
            entries.setdefault(pack.parent.name.partition("-")[0], []).append(len(file.ids))
    return entries, len(list(store.glob("models/*")))


def test_it_removes_only_what_no_output_folder_uses(tmp_path):
    corpus, store = noise_corpus(tmp_path / "corpus"), tmp_path / "store"
    a, b = tmp_path / "a", tmp_path / "b"

    def run(out, **settings):
        cli("run", corpus, "-o", out, *as_arguments(store=str(store), train=TRAIN, **settings))

    run(a, features=["level"])
    run(b, features=["pace"], until="features")
    first, *rest = read_rows(corpus)
    write_rows(corpus, [first | {"end": 1}, *rest])
    run(a, features=["level"])
    run(a, features=["gate"], until="features")  # the earlier results stay in place
    (old := store / "features/.old.part").touch()
    os.utime(old, (0, 0))
    (store / "features/.young.part").touch()
    assert stored(store)[1] == 2 and sorted(stored(store)[0]["level"]) == [1, 6]

    assert "Freed" in cli("clean", a)
    assert stored(store) == ({"level": [6], "pace": [6], "gate": [6]}, 1)
    assert [path.name for path in store.rglob("*.part")] == [".young.part"]
    shutil.rmtree(a / "features")
    run(a, features=["level"])
    assert (read_run(a)["computed"], read_run(a)["trained"]) == ({}, [])
    run_here(corpus, tmp_path / "fresh", features="level", plugins=[TOYS], train=TRAIN)
    assert_same_results(a, tmp_path / "fresh")

    shutil.rmtree(b)
    assert f"Kept what {b} used" in next(iter(list(clean(a, forget_missing=False))))
    assert "pace" in stored(store)[0]
    list(clean(a, forget_missing=True))
    assert stored(store) == ({"level": [6]}, 1)

    shutil.rmtree(store / "claims")
    with pytest.raises(UserError, match="has no record"):
        list(clean(a, forget_missing=True))


def test_it_wants_an_output_folder(tmp_path):
    assert "has no run.json" in cli("clean", tmp_path, fails=True)
