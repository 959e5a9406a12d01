"""Options that several commands share, and the reading and writing that they control."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kdstore.cli import values
from kdstore.cli.console import progress_bar, say
from kdstore.errors import InputError

if TYPE_CHECKING:
    from kdstore.cli.results import Tables
    from kdstore.io import Reader

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


class _Names(click.ParamType):  # type: ignore[type-arg]
    name = "a,b,..."

    def convert(self, value: str, param: object, ctx: object) -> list[str]:
        return values.split(value)


NAMES = _Names()


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _setting(group: str, *names: str, **details: Any) -> Callable[[Command], Command]:
    """An option that goes straight to `read_input` or `write_output`, not through the command."""

    def remember(context: click.Context, option: click.Parameter, value: object) -> None:
        settings = context.meta.setdefault(group, {})
        if value is not None:
            settings[str(option.name).removeprefix("input_")] = value

    return click.option(*names, expose_value=False, callback=remember, **details)


index_argument = click.argument("path", metavar="INDEX", type=PATH)
inputs_argument = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
workers_option = click.option(
    "--workers", type=click.IntRange(1), help="Threads to use.  [default: all cores]"
)
where_option = click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    help="Only points whose stored column matches: COL=A,B, COL=LOW..HIGH, COL>=LOW or "
    "COL<=HIGH. Repeat it for several columns.",
)
method_option = click.option(
    "--method",
    type=click.Choice(["auto", "tree", "scan"]),
    default="auto",
    help="Force the tree or the linear scan. The answers are the same.",
)
matching_option = click.option(
    "--coords", type=NAMES, help="INPUT's columns for the index's axes, if they have other names."
)
keep_option = click.option("--keep", type=NAMES, help="Columns of INPUT to copy to the output.")
memory_option = click.option("--memory", metavar="SIZE", default="2GB", help="Memory budget.")
memory_options = _together(
    memory_option,
    click.option("--spill-dir", type=PATH, help="Folder for temporary files.  [default: INDEX's]"),
)
timeout_option = click.option(
    "--timeout", type=float, default=30.0, help="Seconds to wait for another writer."
)
input_options = _together(
    _setting("input", "--text", type=NAMES, help="Columns that are text even if they hold digits."),
    _setting("input", "--input-format", metavar="EXT", help="csv, jsonl, parquet, ..."),
    _setting("input", "--encoding", help="Encoding of text files.  [default: utf-8]"),
    _setting("input", "--separator", metavar="CHAR", help="Field separator, or 'tab'."),
    _setting("input", "--decimal", type=click.Choice([".", ","]), help="Decimal mark."),
    _setting("input", "--thousands", metavar="CHAR", help="Mark between thousands, if any."),
    _setting("input", "--header/--no-header", default=None, help="Whether a row holds names."),
    _setting("input", "--skip", type=click.IntRange(0), help="Lines above the table."),
    _setting("input", "--dataset", "--sheet", metavar="NAME", help="HDF5 dataset or sheet."),
)
raw_option = _setting(
    "output", "--raw", is_flag=True, help="In CSV, put no ' before text that looks like a formula."
)
format_option = _setting(
    "output",
    "--format",
    type=click.Choice(["table", "csv", "tsv", "json", "jsonl"]),
    help="[default: by the file's extension; else table on a terminal and csv in a pipe]",
)
output_options = _together(
    format_option,
    click.option("-o", "--output", type=PATH, help="A .csv, .tsv, .json, .jsonl or .parquet file."),
    raw_option,
)


def k_option(default: int | None, help: str = "Number of neighbours.") -> Callable[[Any], Any]:
    return click.option("-k", type=click.IntRange(1), default=default, help=help)


def read_input(paths: Sequence[Path], memory: str = "2GB") -> "Reader":
    """Open input files as the input options say, and tell what was guessed about them."""
    from kdstore.io import read

    settings = dict(click.get_current_context().meta["input"])
    if settings.get("separator") in ("tab", r"\t"):
        settings["separator"] = "\t"
    with progress_bar() as progress:
        reader = read(paths, memory=memory, progress=progress, **settings)
    for note in reader.notes:
        say(f"Note: {note}")
    return reader


def write_output(tables: "Tables", output: Path | None) -> None:
    """Write results to a file or to standard output, as the output options say."""
    from kdstore.io.writers import write, write_stream

    context = click.get_current_context()
    settings = {**context.meta["output"], "workers": context.params.get("workers")}
    with closing(tables):  # which takes down its progress bar, should the writing fail
        if output is None or str(output) == "-":
            usual = "table" if sys.stdout.isatty() else "csv"
            write_stream(tables, sys.stdout.buffer, **{"format": usual, **settings})
        else:
            write(tables, output, **settings)


def writes_a_file() -> bool:
    """Whether results go to a file. On a terminal or in a pager, a bar would get in their way."""
    output = click.get_current_context().params["output"]
    return str(output or "-") != "-" or (sys.stdout.seekable() and not sys.stdout.isatty())


def refuse_to_replace(output: Path | None, *sources: Path | None) -> None:
    for source in sources:
        if output and source and output.is_file() and source.exists() and output.samefile(source):
            raise InputError(f"writing {output} would replace the input {source}")
