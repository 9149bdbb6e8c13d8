"""The `qdrant-lir` entry point and its error handling."""

import logging
import os
import sys
from collections import Counter
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from qdrant_lir.cli import evaluate, ingest, listing, manage, prepare, search, serve, tune
from qdrant_lir.cli.terminal import MessageHandler, print_message
from qdrant_lir.errors import LirError, UsageError, get_first_line
from qdrant_lir.version import VERSION


class StrictCommand(TyperCommand):
    """Rejects a repeated option that takes one value, of which the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            takes_one_value = not (option.multiple or getattr(option, "is_flag", True))
            if count > 1 and takes_one_value:
                raise UsageError(f"{option.opts[0]} is given {count} times, and takes one value.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    ingest.ingest,
    search.search,
    listing.list_documents,
    listing.export,
    manage.delete,
    manage.update,
    manage.info,
    manage.copy,
    manage.check,
    manage.compact,
    manage.upgrade,
    evaluate.evaluate,
    tune.tune,
    prepare.prepare,
    serve.serve,
    serve.mcp,
):
    app.command("list" if command is listing.list_documents else None, cls=StrictCommand)(command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(VERSION)
        raise typer.Exit


@app.callback()
def _define_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Late-interaction search on Qdrant."""


def main() -> None:
    # Each core encodes one text, so extra BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    log = logging.getLogger("qdrant_lir")
    log.handlers, log.propagate = [MessageHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="qdrant-lir")
    except LirError as error:
        print_message(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        print_message(
            f"Error: {get_first_line(error)}. Check the path, its permissions and the free space."
        )
        sys.exit(1)
    except Exception as error:
        if os.environ.get("QDRANT_LIR_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {get_first_line(error)}"
        print_message(f"Error: {cause}. QDRANT_LIR_DEBUG=1 shows where.")
        sys.exit(1)
