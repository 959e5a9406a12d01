"""Messages and progress, which go to standard error, and reports, which go to standard output."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import click

from kdstore.terminal import aligned, printable


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def show_fields(fields: Mapping[str, str], err: bool = False) -> None:
    """Print names and values in two columns, leaving out the empty ones."""
    click.echo(aligned([item for item in fields.items() if item[1]], [False, False]), err=err)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Callable[[str, float | None], None] | None]:
    """A `progress` callback that draws a bar on a terminal, and None elsewhere."""
    if not wanted or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    if not (console := Console(stderr=True)).is_interactive:
        yield None
        return
    with Progress(console=console, transient=True, redirect_stdout=False) as bars:

        def update(phase: str, share: float | None) -> None:
            total = None if share is None else 1.0
            if [(task.description, task.total) for task in bars.tasks] != [(phase, total)]:
                for task in bars.task_ids:
                    bars.remove_task(task)
                bars.add_task(phase, total=total)
            bars.update(bars.task_ids[0], completed=share)

        yield update
