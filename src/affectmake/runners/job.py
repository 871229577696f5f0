"""One extraction job: load each extractor once, run the driver, and store results as they come."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from affectmake.data import Rows
from affectmake.extractors.base import Extractor, Loaded
from affectmake.extractors.recipes import FACE_TRACK, Feature
from affectmake.media import guard
from affectmake.runners.audio import AudioDriver
from affectmake.runners.cache import FeatureCache
from affectmake.runners.imported import Imported, read_imported
from affectmake.runners.noise import NOISE
from affectmake.runners.stopwatch import timing
from affectmake.runners.table import read_tables
from affectmake.runners.text import read_texts
from affectmake.runners.work import Result, Task, per_recording
from affectmake.store.packs import PACK_BYTES
from affectmake.util.errors import Problem, UserError
from affectmake.util.hardware import release_memory
from affectmake.weights import Weights

# A killed job loses what it has not stored.
STORE_EVERY_SECONDS = 25


def extract(
    features: Mapping[str, Feature],
    weights: Mapping[str, Weights],
    tasks: Sequence[Task],
    store: Path,
    device: str,
    on_done: Callable[[Task, str], None],
    loaded: Loaded,
) -> None:
    """Store what `tasks` lack. `features` are of one kind; tasks are grouped by recording.

    Extractors are taken from `loaded`, or added to it.
    """
    with ExitStack() as stack:
        caches = {name: stack.enter_context(FeatureCache(store, f)) for name, f in features.items()}
        tasks = list(_still_missing(tasks, features, caches, on_done))
        if not tasks:
            return
        extractors: dict[str, Any] = {
            name: loaded.get((feature.digest, device))
            or feature.extractor(feature.settings, weights.get(name), feature.numbers)
            for name, feature in features.items()
        }
        needed = {n: e for n, e in extractors.items() if any(n in t.features for t in tasks)}
        with timing("loading"):
            for name, extractor in needed.items():
                if loaded.get(key := (features[name].digest, device)) is not extractor:
                    extractor.load(device)
                    loaded[key] = extractor
        release_memory()  # of the copies made in loading
        on_gpu = any(e.is_network for e in needed.values()) and device != "cpu"
        # With one thread, a second crash is surely the decoder's.
        decode_ahead = on_gpu and not guard.suspects

        pending: dict[str, dict[str, Rows]] = {name: {} for name in needed}

        def save() -> None:
            for name, entries in pending.items():
                if entries:
                    caches[name].put(entries, needed[name].columns)
                    entries.clear()
            release_memory()

        results: Iterator[Result]
        match next(iter(needed.values())).kind:
            case "audio":
                noise = next(iter(features.values())).recipe.get(NOISE)  # the same for all
                results = AudioDriver(needed, noise).run(tasks, decode_ahead, save)
            case "text":
                results = read_texts(needed, tasks)
            case "table":
                ready = {n: e for n, e in needed.items() if isinstance(e, Imported)}
                others = {n: e for n, e in needed.items() if n not in ready}
                results = chain(
                    read_tables(others, features, tasks), read_imported(ready, features, tasks)
                )
            case "people":
                results = per_recording(tasks, needed, "people", next(iter(needed.values())).read)
            case _:
                from affectmake.runners.face import FaceDriver  # it imports torch

                track, cache = features[FACE_TRACK], caches[FACE_TRACK]
                finder = extractors[FACE_TRACK]
                driver = FaceDriver(needed, finder, lambda clip: cache.get(track.key(clip)))
                results = driver.run(tasks, decode_ahead)

        stack.callback(save)  # also when the job fails
        size, saved_at = 0, time.monotonic()
        for task, name, rows in results:
            pending[name][features[name].key(task.clip)] = _checked(rows, needed[name])
            on_done(task, name)
            size += rows.values.nbytes
            if size > PACK_BYTES or time.monotonic() - saved_at > STORE_EVERY_SECONDS:
                save()
                size, saved_at = 0, time.monotonic()


def _still_missing(
    tasks: Sequence[Task],
    features: Mapping[str, Feature],
    caches: Mapping[str, FeatureCache],
    on_done: Callable[[Task, str], None],
) -> Iterator[Task]:
    """An earlier try of this job, or another run on the same store, may have done some."""
    for task in tasks:
        missing = []
        for name in task.features:
            if features[name].key(task.clip) in caches[name]:
                on_done(task, name)
            else:
                missing.append(name)
        if missing:
            yield Task(task.clip, tuple(missing))


def _checked(rows: Rows, extractor: Extractor) -> Rows:
    """Hold any extractor to the format: right shapes, finite values, zeros in invalid rows."""
    rows.values = np.array(rows.values, np.float32)
    length, width = len(rows.values), len(extractor.columns)
    if not length or rows.values.shape != (length, width) or np.shape(rows.times) != (length, 2):
        raise UserError(
            f"the extractor {extractor.name} gave values of shape {rows.values.shape} and times of "
            f"shape {np.shape(rows.times)}; they must be rows x {width} and rows x 2, with a row"
        )
    finite = np.isfinite(rows.values).all(axis=1)
    if not finite.all():
        text = f"{(~finite).sum()} of {length} rows could not be measured, and are masked"
        rows.problems.append(Problem(extractor.name, text))
    rows.valid = finite if rows.valid is None else finite & rows.valid
    rows.values[~rows.valid] = 0
    return rows
