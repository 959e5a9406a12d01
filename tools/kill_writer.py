"""Kill a writer again and again, under readers that check every answer.

python -m tools.kill_writer [--kills 1000]
"""

import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

import kdstore
from tools import history

LONGEST_WAIT = 0.01  # seconds, which is a commit or two


def run(folder, kills, readers=2):
    """Returns counts of what happened. Any wrong answer or lost commit is an AssertionError."""
    path, rng, seen = folder / "index.h5", random.Random(0), Counter()
    with history.Crew(path, readers, pause=0.01) as crew:
        for _ in range(kills):
            goal = crew.acknowledged.value + rng.randrange(3)
            writer = crew.start_writer()
            while crew.acknowledged.value < goal and writer.is_alive():
                time.sleep(0.001)
            time.sleep(rng.uniform(0, LONGEST_WAIT))
            writer.kill()
            writer.join()
            assert writer.exitcode == -signal.SIGKILL, "the writer failed"
            crew.require_readers()
            with kdstore.open(path) as index:
                unacknowledged = index.generation - crew.acknowledged.value
                assert unacknowledged in (0, 1), "a commit that had returned was lost"
                history.check_everything(index)
                crew.acknowledged.value = index.generation
            seen["kills"] += 1
            seen["kills past the commit point"] += unacknowledged
            seen["kills that left a temporary file"] += len(os.listdir(folder)) > 2
        with kdstore.open(path, "r+", timeout=0) as index:
            history.advance(index)
            seen["commits"] = index.generation
    assert sorted(os.listdir(folder)) == ["index.h5", "index.h5.lock"]
    seen["answers checked"] = sum(crew.checks)
    return seen


@click.command(help=__doc__)
@click.option("--kills", default=1000)
@click.option("--readers", default=2)
def main(kills, readers):
    with tempfile.TemporaryDirectory() as folder:
        for name, count in run(Path(folder), kills, readers).items():
            print(f"{count:>9,} {name}")


if __name__ == "__main__":
    main()
