"""Run one writer and eight readers that check answers, and fail if what they hold grows (Linux).

python -m tools.soak [--minutes 20] [--pause SECONDS]
"""

import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

import kdstore
from tools import history

READERS = 8
SAMPLES = 400
# By how much each measure's mean in the last quarter may exceed that in the second.
ALLOWED = {"private MB": 2, "descriptors": 1, "maps": 5, "disk MB": 0.5}


def holdings(process):
    folder = Path(f"/proc/{process.pid}")
    private = re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]
    return {
        "private MB": int(private) * 1024 / 1e6,
        "descriptors": len(os.listdir(folder / "fd")),
        "maps": (folder / "maps").read_text().count("\n"),
    }


def disk_use(folder):
    size = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            size += path.stat().st_blocks * 512
    return size / 1e6


def run(folder, seconds, pause):
    """Returns the samples of each measure of each process."""
    samples = {}
    with history.Crew(folder / "index.h5", READERS, 4 * pause) as crew:
        writer = crew.start_writer(pause)
        watched = {"writer": writer} | {f"reader {n}": each for n, each in enumerate(crew.readers)}
        for _ in range(SAMPLES):
            time.sleep(seconds / SAMPLES)
            assert writer.is_alive(), "the writer failed"
            crew.require_readers()
            samples.setdefault(("folder", "disk MB"), []).append(disk_use(folder))
            for name, process in watched.items():
                for measure, value in holdings(process).items():
                    samples.setdefault((name, measure), []).append(value)
    writer.join()
    history.check_everything(kdstore.open(crew.path))
    print(f"{crew.acknowledged.value:,} commits, {sum(crew.checks):,} answers checked")
    return samples


@click.command(help=__doc__)
@click.option("--minutes", default=20.0)
@click.option("--pause", default=0.0, help="Seconds between commits. Readers wait 4 times as long.")
def main(minutes, pause):
    with tempfile.TemporaryDirectory() as folder:
        samples = run(Path(folder), 60 * minutes, pause)
    print(f"{'mean of each quarter':>56}")
    grown = []
    for (name, measure), values in samples.items():
        quarters = np.reshape(values, (4, -1)).mean(axis=1)
        print(f"{name:10}{measure:14}" + "".join(f"{mean:8.1f}" for mean in quarters))
        if quarters[3] > quarters[1] + ALLOWED[measure]:
            grown.append(f"{measure} of {name}")
    if grown:
        raise click.ClickException(f"These grew: {', '.join(grown)}")


if __name__ == "__main__":
    main()
