"""Snakemake's benchmark of a forked job, of which it sees only the process that waits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from affectmake.util.files import atomic

UNKNOWN = ("max_vms", "max_uss", "max_pss", "io_in", "io_out")


def correct_benchmark(path: Path, outcome: Mapping[str, Any]) -> None:
    """With what the job measured itself, in Snakemake's units."""
    header, values = (line.split("\t") for line in path.read_text().splitlines()[:2])
    row = dict(zip(header, values, strict=True))
    cpu = outcome["cpu_seconds"]
    measured = {
        "max_rss": outcome["peak_mb"] * 10**6 / 2**20,
        "cpu_time": cpu,
        "cpu_usage": 100 * cpu,
        "mean_load": 100 * cpu / float(row["s"]),
    }
    row |= dict.fromkeys(UNKNOWN, "NA") | {key: f"{value:.2f}" for key, value in measured.items()}
    with atomic(path) as new:
        new.write_text("\t".join(header) + "\n" + "\t".join(row[key] for key in header) + "\n")
