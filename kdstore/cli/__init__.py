"""The `kdstore` command.

Commands import what is slow to load (Arrow, rich, matplotlib) when they run, so that `--help`,
`info` and a one-point query start quickly.
"""

import os
import sys
from typing import Any

import click

from kdstore.cli import change, demo, learn, query, show, textbook
from kdstore.errors import KdstoreError
from kdstore.terminal import printable

_COMMANDS = [
    change.build,
    query.query,
    change.add,
    change.delete,
    change.rebuild,
    show.info,
    show.validate,
    query.export,
    show.tree,
    show.explain,
    show.plot,
    learn.tune,
    learn.predict,
    textbook.textbook,
    demo.warmup,
    demo.demo,
]


class _Tool(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and turn each expected failure into a line or two."""
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has all it wants. Python would complain on flushing at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except click.UsageError as error:
            verb = ctx.invoked_subcommand
            advice = f"Try 'kdstore {verb} --help'." if verb else "Try 'kdstore --help'."
            raise click.UsageError(f"{printable(error.format_message())}\n{advice}") from error
        except (KdstoreError, OSError, MemoryError, KeyboardInterrupt) as error:
            raise click.ClickException(_describe(error)) from error
        return result


def _describe(error: BaseException) -> str:
    """The cause, and on a second line any notes, such as that a commit stands all the same."""
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, KeyboardInterrupt):
        cause = "interrupted"
    else:
        cause = str(error) or "out of memory"
    notes = " ".join(getattr(error, "__notes__", ()))
    return "\n".join(map(printable, filter(None, [cause, notes])))


@click.group(
    "kdstore",
    cls=_Tool,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="kdstore")
def main() -> None:
    """An exact nearest-neighbour index in one file.

    \b
    Example:
      kdstore build places.h5 places.csv
      kdstore query places.h5 --point 48.85,2.35 -k 3
    """
