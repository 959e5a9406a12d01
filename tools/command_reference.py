"""Write docs/commands.md from the commands' own help: python tools/command_reference.py"""

import inspect
import textwrap
from pathlib import Path

import click

from kdstore.cli import main, options

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
OPENING = """\
# Commands

<!-- Written by tools/command_reference.py from the commands' help. -->

Results go to standard output; progress and messages go to standard error. The exit status is 0
for success, 1 for a failure or a damaged index, and 2 for wrong usage. [Files](files.md) describes
the formats and how coordinates are chosen.
"""


def reference() -> str:
    shared = options.input_options(click.Command("input")).params
    sections = [
        _section(command, {one.name for one in shared}) for command in main.commands.values()
    ]
    return "\n".join([OPENING, *sections, "## Input options\n", _table(shared)])


def _section(command: click.Command, input_names: set[str | None]) -> str:
    description, examples = inspect.cleandoc(command.help or "").split("\b\nExample:\n")
    arguments = command.collect_usage_pieces(click.Context(command))[1:]
    own = [one for one in command.params if isinstance(one, click.Option)]
    parts = [
        f"## {command.name}\n",
        f"`{' '.join(['kdstore', str(command.name), *arguments])}`\n",
        f"{description.strip()}\n",
        f"```sh\n{textwrap.dedent(examples)}\n```\n",
    ]
    reads_files = input_names <= {one.name for one in own}
    if reads_files:
        own = own[: -len(input_names)]
    if own:
        parts.append(_table(own))
    if reads_files:
        parts.append("It also takes the [input options](#input-options).\n")
    return "\n".join(parts)


def _table(parameters: list[click.Parameter]) -> str:
    lines = ["| Option | Meaning | Default |", "|---|---|---|"]
    for option in parameters:
        facts = option.to_info_dict()
        meaning, _, default = (facts["help"] or "").partition("[default: ")
        usage = ", ".join([*option.opts, *option.secondary_opts])
        if not facts["is_flag"]:
            choices = "|".join(facts["type"].get("choices", ()))
            usage += " " + (option.metavar or choices or facts["type"]["name"].split()[0].upper())
            default = default.rstrip("]") or facts["default"]
        cells = [f"`{usage}`", meaning.strip(), "" if default is None else str(default)]
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
