"""The commands and their flags."""

import argparse
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

from plugboost.cli.output import tell

TASKS = {"regression": "Regressor", "classification": "Classifier", "ranking": "Ranker"}
NEW_KINDS = ("loss", "learner", "line-searcher", "metric")
CHECKED_KINDS = (*NEW_KINDS, "sampler")
QUOTES = {'"': '"', "'": "'", "none": "\x1f"}  # No table holds this control character.


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell(f"plugboost: error: {message}. See '{self.prog} --help'.")
        self.exit(2)


def make_parser() -> Parser:
    parser = Parser(
        prog="plugboost",
        description="Gradient boosting with your own loss and any mix of weak learners.",
        epilog="Start with 'plugboost compare', which needs no file.",
    )
    version = f"plugboost {metadata.version('plugboost')}"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> Any:
        description = f"{summary[0].upper()}{summary[1:]}."
        made = commands.add_parser(
            name, help=summary, description=description, epilog=f"Example: plugboost {example}"
        )
        made.add_argument("--json", action="store_true", help="write the result as JSON")
        made.add_argument("--traceback", action="store_true", help="show where an error arose")
        return made

    compare = command(
        "compare",
        "cross-validate a model beside LightGBM and XGBoost, on the same folds and loss",
        "compare sales.csv --target units --loss 'quantile(alpha=0.9)'",
    )
    add = compare.add_argument
    add("file", nargs="?", type=Path, help="CSV, TSV or Parquet (default: a bundled example)")
    add("--against", **_many("BACKEND", "a rival (default: lightgbm, and xgboost if installed)"))
    add("--cv", type=int, default=5, metavar="N", help="the number of folds (default: 5)")
    add("--time", metavar="COL", help="test each fold on later rows, in the order of this column")
    add("--tune", type=float, metavar="SECONDS", help="let each rival tune itself, in each fold")
    add("--html", type=Path, metavar="FILE", help="also write a report with plots")
    _add_problem(compare, needs_target=False)

    fit = command(
        "fit", "fit a model and save it", "fit sales.csv --target units --out m.plugboost"
    )
    fit.add_argument("file", type=Path, help="CSV, TSV or Parquet")
    fit.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the file to write")
    _add_problem(fit, needs_target=True)

    predict = command(
        "predict",
        "write a saved model's predictions as CSV, in the order of the rows",
        "predict m.plugboost new.csv --id order > predictions.csv",
    )
    add = predict.add_argument
    add("model", type=Path, help="a file that 'fit' or model.save wrote")
    add("file", type=Path, help="CSV, TSV or Parquet")
    add("--id", **_many("COL", "a column to copy to the output"))
    add("--out", type=Path, metavar="FILE", help="write here (default: standard output)")
    add("--coverage", type=float, metavar="SHARE", help="add intervals or sets, such as for 0.9")
    add("--trust", **_many("TYPE", "a type in the model file that may be rebuilt, as for pb.load"))
    add("--threads", type=int, metavar="N", help="default: all cores")
    _add_reading(predict)

    command("plugins", "list the components, and any plugin that failed to load", "plugins")

    check = command("check", "test a component against its contract", "check 'huber(delta=2)'")
    check.add_argument("name", help="a registered name, with keywords if needed, or FILE.py:NAME")
    check.add_argument("--kind", choices=CHECKED_KINDS, help="if several kinds have that name")

    new = command("new", "write a package that publishes a component", "new loss stockout")
    new.add_argument("kind", choices=NEW_KINDS, help="the kind of component")
    new.add_argument("name", help="what users will call it")
    new.add_argument("--out", type=Path, metavar="FOLDER", help="default: plugboost-NAME")
    return parser


def _many(metavar: str, help: str) -> dict[str, Any]:
    return {"action": "append", "default": [], "metavar": metavar, "help": f"{help}; repeatable"}


def _add_problem(parser: Parser, needs_target: bool) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--target", required=needs_target, **_many("COL", "the column to predict"))
    add("--task", choices=TASKS, help="default: what the target and the loss suggest")
    add("--drop", "--id", **_many("COL", "an id or other column to leave out"))
    add("--weight", metavar="COL", help="each row's weight")
    add("--offset", **_many("COL", "a column to add to the raw score, such as log exposure"))
    add("--group", metavar="COL", help="query or cluster ids, which folds never split")
    add("--extra", **_many("COL", "a column that the loss or a metric takes as an argument"))
    add("--category", **_many("COL", "a column to read as labels, whatever it looks like"))
    add("--number", **_many("COL", "a column to read as numbers, even with leading zeros"))

    add = parser.add_argument_group(
        "model",
        "A component is a name from 'plugboost plugins', 'name(keyword=value)' or FILE.py:NAME.",
    ).add_argument
    add("--loss", help="default: l2, log_loss or lambdarank, by the task")
    add("--learner", **_many("LEARNER", "a weak learner (default: tree); several make a mix"))
    add("--metric", **_many("METRIC", "a metric to report; early stopping follows the first"))
    add("--auto", action="store_true", help="choose learners and rounds by cross-validation")
    add("--rounds", type=int, metavar="N", help="default: 100")
    add("--learning-rate", type=float, metavar="RATE", help="default: 0.1")
    add("--early-stopping", type=int, metavar="N", help="stop after N rounds without a new best")
    add("--set", **_many("NAME=VALUE", "any other parameter, such as row_sampling=0.8"))
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--threads", type=int, metavar="N", help="default: all cores")
    _add_reading(parser)


def _with_tabs(text: str) -> str:
    return text.replace("\\t", "\t")


def _add_reading(parser: Parser) -> None:
    # Beside the flags: the model's record of them, the date format or decimal point that each
    # column proved to have, and whether 1.200 may well mean 1200 in this file.
    parser.set_defaults(training={}, forms={}, doubts_points=False)
    add = parser.add_argument_group("reading the file").add_argument
    add("--separator", type=_with_tabs, metavar="CHAR", help="between fields (default: detected)")
    add("--quote", choices=QUOTES, metavar="CHAR", help="around fields: \" (default), ' or none")
    add("--encoding", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark, '.' or ','")
    add("--thousands", choices=[*",. '"], metavar="CHAR", help="the mark between thousands")
    add("--date-format", metavar="FORMAT", help="as for strptime, such as %%d/%%m/%%Y")
    add("--missing", **_many("TEXT", "text that stands for a missing value"))
    add("--footer", type=int, metavar="N", help="rows at the end that are not data")
