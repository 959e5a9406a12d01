"""The commands that learn from a stored column: tune and predict."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import kdstore
from kdstore.cli import options, values
from kdstore.cli.report import ClassReport, ValueReport
from kdstore.cli.show import save_figure
from kdstore.errors import InputError
from kdstore.terminal import aligned

if TYPE_CHECKING:
    from kdstore.cli.results import Tables
    from kdstore.index import Index
    from kdstore.io.arrays import Table

_MANY_CLASSES = 256
_LARGEST_K = 20

_target_option = click.option(
    "--target", metavar="COL", help="Stored column to learn.  [default: that given to 'build']"
)
_weights_option = click.option(
    "--weights",
    type=click.Choice(["uniform", "distance"]),
    default="uniform",
    help="Whether nearer neighbours count for more.",
)
_task_option = click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="[default: by the target's values]",
)


@click.command()
@options.index_argument
@_target_option
@click.option("--ks", metavar="KS", help=f"Like 1,3,5 or 1..30.  [default: 1..{_LARGEST_K}]")
@click.option("--folds", metavar="N|loo", default="5", help="Number of folds, or leave-one-out.")
@_weights_option
@_task_option
@click.option("--sample", type=click.IntRange(1), help="Score only this many of the points.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the folds and the sample.")
@click.option("--plot", type=options.PATH, help="Draw the score against k in this picture.")
@options.memory_options
@options.workers_option
@options.json_option
def tune(
    path: Path,
    target: str | None,
    ks: str | None,
    folds: str,
    plot: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Score each k by cross-validation, and name the best.

    \b
    Example:
      kdstore tune flowers.h5 --ks 1..15
    """
    if folds != "loo" and not folds.isdecimal():
        raise click.BadParameter(f"expected a number or loo, not {folds!r}", param_hint="--folds")
    with kdstore.open(path) as index:
        usual = range(1, max(1, min(_LARGEST_K, len(index) // 2)) + 1)
        choice = kdstore.select_k(
            index,
            _target_of(index, target),
            ks=values.whole_numbers(ks, "--ks") if ks else usual,
            folds="loo" if folds == "loo" else int(folds),
            **settings,
        )
    best = int(choice.best_k)
    lists = {
        name: np.asarray(getattr(choice, name)).tolist() for name in ("ks", "scores", "spreads")
    }
    if as_json:
        click.echo(json.dumps({"best_k": best, **lists, "task": choice.task}))
    else:
        header = ["k", "accuracy" if choice.task == "classification" else "R²", "spread"]
        rows = [
            [str(k), f"{score:.4f}", f"{spread:.4f}"]
            for k, score, spread in zip(*lists.values(), strict=True)
        ]
        click.echo(f"{aligned([header, *rows], [True] * 3)}\nBest k: {best} ({choice.task})")
    if plot:
        from kdstore.plot import scores

        save_figure(scores(choice), plot)


@click.command()
@options.index_argument
@click.argument("input", type=options.PATH)
@options.k_option(5)
@_target_option
@_weights_option
@_task_option
@click.option("--shares", is_flag=True, help="Add each class's share of the vote.")
@options.where_option
@options.keep_option
@options.matching_option
@options.memory_option
@options.workers_option
@options.output_options
@options.input_options
def predict(
    path: Path,
    input: Path,
    target: str | None,
    task: str | None,
    shares: bool,
    where: tuple[str, ...],
    keep: list[str] | None,
    coords: list[str] | None,
    output: Path | None,
    memory: str,
    **vote: Any,
) -> None:
    """Label each row of a file from its nearest neighbours.

    If INPUT has the true values, the accuracy and a confusion table, or R² and RMSE, go to
    standard error.

    \b
    Example:
      kdstore predict flowers.h5 new-flowers.csv -k 7 --shares
    """
    from kdstore.cli.results import Queries, answer_file, joined, rows_per_table
    from kdstore.io.matching import Match
    from kdstore.learn import task_of

    options.refuse_to_replace(output, path, input)
    with kdstore.open(path) as index:
        column = _target_of(index, target)
        task = task or ("classification" if shares else task_of(index, column))
        if shares and task == "regression":
            raise click.UsageError("--shares is for classification")
        report = ClassReport() if task == "classification" else ValueReport()
        vote["where"] = values.where(where, index)
        reader = options.read_input([input], memory)
        kept, truth = [reader.find(name) for name in keep or ()], reader.match(column)
        others = [*kept, truth] if truth else kept

        def answer(batch: Queries) -> "Tables":
            table = _predictions(index, batch.points, column, task, shares, vote)
            if truth:
                report.add(batch.others[truth], table["prediction"])
            copied = {name: batch.others[name] for name in kept}
            yield joined({"query": batch.numbers, **table}, copied, "query_")

        size = rows_per_table(memory, 2 + len(kept) + _MANY_CLASSES * shares)
        tables = answer_file(Match(reader, index, coords), answer, size, others, column)
        options.write_output(tables, output)
    report.show()


def _predictions(
    index: "Index", points: Any, column: str, task: str | None, shares: bool, vote: dict[str, Any]
) -> "Table":
    if not shares:
        decide = kdstore.classify if task == "classification" else kdstore.regress
        return {"prediction": decide(index, points, column, **vote)}
    classes, votes = kdstore.class_probabilities(index, points, column, **vote)
    by_class = {f"share_{name}": share for name, share in zip(classes, votes.T, strict=True)}
    return {"prediction": classes[votes.argmax(axis=1)], **by_class}


def _target_of(index: "Index", target: str | None) -> str:
    if not (name := target or index.attrs.get("target")):
        known = ", ".join(index.columns) or "none"
        raise InputError(f"the index has no target; give --target (stored columns: {known})")
    return values.stored_column(name, index)
