"""`affectmake clean`: remove what no output folder claims, and join small packs."""

import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from affectmake.errors import UserError, count
from affectmake.files import read_json, size_text
from affectmake.lease import Lease
from affectmake.store.claims import Claims, owners, read_claims
from affectmake.store.feature_file import FeatureFile
from affectmake.store.packs import CLEANING, LEASES, PACK_BYTES, Packs

# A younger temporary file may belong to a cluster job that outlived its run.
ABANDONED_SECONDS = 3600


def clean(out: Path, forget_missing: bool) -> Iterator[str]:
    """Gives the lines to show."""
    store = _store_of(out)
    if not Claims(store, out).folder.is_dir():
        raise UserError(f"{store} has no record of what {out} needs. Run there once, then clean.")
    with Lease(store / LEASES, CLEANING) as lease:
        for holder, purpose in lease.others().items():
            raise UserError(f"{store} is in use ({purpose}, {holder}). Clean it afterwards.")
        before = _files(store)
        for owner, claims in owners(store):
            if not owner.is_dir() and forget_missing:
                shutil.rmtree(claims)
            elif not owner.is_dir():
                yield f"Kept what {owner} used. If it is gone for good, add --forget-missing."
        needed = _needed(store)
        for folder in [*store.glob("features/*"), *store.glob("models/*")]:
            if (name := f"{folder.parent.name}/{folder.name}") not in needed and folder.is_dir():
                shutil.rmtree(folder)
            elif keys := needed.get(name):
                _thin_out(folder, keys)
        for part in store.rglob(".*.part"):
            if time.time() - part.stat().st_mtime > ABANDONED_SECONDS:
                part.unlink()
        after = _files(store)
    yield (
        f"Freed {size_text(max(sum(before) - sum(after), 0))}. {store} holds "
        f"{size_text(sum(after))} in {count(len(after), 'file')}, down from {len(before):,}."
    )


def _store_of(out: Path) -> Path:
    if not (settings := read_json(out / "run.json").get("settings")):
        raise UserError(f"{out} is not the output folder of a run: it has no run.json")
    return Path(settings["store"] or out / "store")


def _files(store: Path) -> list[int]:
    return [path.stat().st_size for path in store.glob("[fm]*/**/*") if path.is_file()]


def _needed(store: Path) -> dict[str, set[str] | None]:
    needed: dict[str, set[str] | None] = {}
    for owner, folder in owners(store):
        for path, claims in read_claims(folder):
            if not claims:
                raise UserError(f"{path} is damaged. Delete it, run in {owner}, and clean again.")
            for name, keys in claims.items():
                known = needed.get(name, set())
                needed[name] = None if keys is None or known is None else known.union(keys)
    return needed


def _thin_out(folder: Path, needed: Collection[str]) -> None:
    """A new pack is whole before the old ones go, so an interruption loses nothing."""
    with Packs(folder) as packs:
        group: dict[Path, list[str]] = {}
        for pack, keys in packs.keys_by_pack().items():
            kept = [key for key in keys if key in needed]
            if not kept:
                pack.unlink()
            elif len(kept) < packs.entries_in(pack) or pack.stat().st_size < PACK_BYTES / 4:
                group[pack] = kept
                if sum(own.stat().st_size for own in group) > PACK_BYTES:
                    _join(packs, group)
                    group = {}
        _join(packs, group)
        for pack in packs.damaged:
            pack.unlink()
    Packs(folder).save_index()


def _join(packs: Packs, group: dict[Path, list[str]]) -> None:
    keys = [key for own in group.values() for key in own]
    if len(group) < 2 and len(keys) == sum(map(packs.entries_in, group)):
        return
    with FeatureFile(next(iter(group))) as first:
        packs.write(
            {key: packs.get(key) for key in keys}, first.columns, first.attributes["recipe"]
        )
    for pack in group:
        pack.unlink()
