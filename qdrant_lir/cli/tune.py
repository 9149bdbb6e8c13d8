"""`qdrant-lir tune`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qdrant_lir.cli.options import CONNECTION, RUNTIME, TENANT, Json, add_settings_flags
from qdrant_lir.cli.terminal import print_json
from qdrant_lir.settings import Settings


@add_settings_flags(CONNECTION, TENANT, RUNTIME)
def tune(
    settings: Settings,
    questions: Annotated[Path | None, Argument(help="A table as `evaluate` reads it.")] = None,
    reset: Annotated[bool, Option("--reset", help="Go back to the default weights.")] = False,
    json: Json = False,
) -> None:
    """Fit the fusion weights to your own questions, and store them if they beat the defaults.

    \b
      qdrant-lir tune questions.csv --index my-index
    """
    from qdrant_lir.index import Index

    with Index.from_settings(settings, create=False) as index:
        report = index.tune(questions, reset=reset)
    if json:
        print_json(asdict(report))
        return
    if report.gain_interval and report.default_ndcg is not None and report.tuned_ndcg is not None:
        low, high = report.gain_interval
        print(
            f"NDCG@10 on {report.question_count:,} held-out questions: {report.default_ndcg:.3f} "
            f"by default, and {report.tuned_ndcg:.3f} tuned. The gain is "
            f"{report.tuned_ndcg - report.default_ndcg:+.3f} ({low:+.3f} to {high:+.3f})."
        )
    weights = ", ".join(f"{name} {weight:.3g}" for name, weight in report.weights.items())
    print(f"Searches use the {'tuned' if report.is_stored else 'default'} weights: {weights}.")
