"""Run benchmark suites. A suite is a module of this folder with a function `run(bench)`."""

import tempfile
from importlib import import_module
from pathlib import Path

import click

from tools.bench.harness import Bench

SUITES = ("knn", "core", "kinds", "shapes", "updates", "learning", "commands", "scale")


@click.command()
@click.argument("suites", nargs=-1, required=True, type=click.Choice(SUITES))
@click.option("--only", default="", help="Run the rows whose names match this regular expression.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of real files. Rows that need a file which it lacks are left out.",
)
@click.option("--quick", is_flag=True, help="Fewer repeats, and none of the largest inputs.")
def main(suites: tuple[str, ...], only: str, data: Path | None, quick: bool) -> None:
    """Time kdstore and its peers in turn, check that they agree, and print the ratios."""
    for suite in suites:
        with tempfile.TemporaryDirectory(prefix="kdstore-bench-") as folder:
            bench = Bench(Path(folder), data, only, quick)
            import_module(f"tools.bench.{suite}").run(bench)
            bench.summarise(suite)


if __name__ == "__main__":
    main()
