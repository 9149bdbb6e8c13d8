"""`qdrant-lir evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from qdrant_lir.cli.options import (
    BUILD,
    CONNECTION,
    RANKING,
    RUNTIME,
    TENANT,
    TRAINING,
    Json,
    add_settings_flags,
)
from qdrant_lir.cli.terminal import create_console, open_progress_bar, print_json, sanitize_text
from qdrant_lir.errors import UsageError
from qdrant_lir.settings import MODE_PARTS, SearchSettings, Settings, validate_settings

Row = dict[str, Any]

QUESTION_COLUMNS = {
    "mode": "{mode}",
    "questions": "{queries}",
    "first hit": "{first_hit:.0%}",
    "top five": "{top_five:.0%}",
    "NDCG@10": "{ndcg@10:.3f}",
    "MRR@10": "{mrr@10:.3f}",
}
DATASET_COLUMNS = {
    "mode": "{mode}",
    "queries": "{queries}",
    "NDCG@10": "{ndcg@10:.4f}",
    "95% interval": "{ndcg@10_interval[0]:.3f} to {ndcg@10_interval[1]:.3f}",
    "recall@100": "{recall@100:.4f}",
    "MRR@10": "{mrr@10:.4f}",
}
# --stages and --rescore modify a --mode, whereas the same settings from a file do not.
OTHER_RANKING = {name: flag for name, flag in RANKING.items() if name not in MODE_PARTS}


@add_settings_flags(OTHER_RANKING, CONNECTION, TENANT, RUNTIME, BUILD, TRAINING)
def evaluate(
    settings: Settings,
    dataset: Annotated[
        str, Argument(help="A table of questions; or a BEIR directory, its zip, or its name.")
    ],
    split: Annotated[str, Option(help="Which qrels to use.")] = "test",
    mode: Annotated[
        list[str] | None, Option(help="A mode to measure. Give several to compare.")
    ] = None,
    stages: Annotated[str | None, Option(help=RANKING["stages"][1])] = None,
    rescore: Annotated[str | None, Option(help=RANKING["rescore"][1])] = None,
    baseline: Annotated[
        str | None, Option(help="The mode or TREC run file to compare with. [default: dense]")
    ] = None,
    diagnose: Annotated[
        bool,
        Option("--diagnose", help="Add the first stage's recall, and the best and worst queries."),
    ] = False,
    run_file: Annotated[
        Path | None, Option(help="Write a TREC run here, one for each mode.")
    ] = None,
    json: Json = False,
) -> None:
    """Measure NDCG@10, recall@100 and MRR@10 on your own questions, or on a BEIR data set.

    A table has the column question, and for each row an answer's text or a document's id.

    \b
      qdrant-lir evaluate questions.csv --index my-index
      qdrant-lir evaluate scifact --preset article --mode dense --mode rerank
      qdrant-lir evaluate my-data/ --diagnose
    """
    from qdrant_lir.evaluation.datasets import Dataset
    from qdrant_lir.evaluation.reports import Evaluation
    from qdrant_lir.readers.files import FORMATS, detect_format

    for name in mode or ():
        validate_settings(SearchSettings, {"mode": name}, "--mode")
    flags = validate_settings(
        SearchSettings, {"stages": stages, "rescore": rescore}, "the arguments"
    )
    overrides = {
        name: getattr(flags, name) or (None if mode else getattr(settings, name))
        for name in MODE_PARTS
    }
    settings = settings.model_copy(update=dict.fromkeys(MODE_PARTS))
    evaluation = Evaluation(settings, mode or (), overrides, open_progress_bar)
    is_question_table = Path(dataset).is_file() and detect_format(Path(dataset)) in FORMATS
    if not is_question_table:
        data = Dataset.load(dataset, split)
        rows = evaluation.evaluate_dataset(data, baseline, run_file, diagnose=diagnose)
    elif baseline or diagnose or run_file:
        raise UsageError("--baseline, --diagnose and --run-file are for BEIR data sets.")
    else:
        rows = evaluation.evaluate_questions(Path(dataset))

    if json:
        for row in rows:
            print_json(row)
    elif is_question_table:
        _print_table(rows, QUESTION_COLUMNS)
        _print_misses(rows[0])
    else:
        _print_table(rows, DATASET_COLUMNS)
        for row in rows:
            _print_diagnosis(row, with_examples=diagnose)


def _print_table(rows: list[Row], formats_by_heading: dict[str, str]) -> None:
    from rich.table import Table

    from qdrant_lir.evaluation.metrics import ANSWERED_KEY, CHARACTER_BUDGET

    if ANSWERED_KEY in rows[0]:
        heading = f"answered in {CHARACTER_BUDGET:,} characters"
        formats_by_heading = formats_by_heading | {heading: f"{{{ANSWERED_KEY}:.0%}}"}
    table = Table(*formats_by_heading, box=None)
    for row in rows:
        table.add_row(*(cell_format.format(**row) for cell_format in formats_by_heading.values()))
    create_console().print(table)


def _print_misses(row: Row) -> None:
    from qdrant_lir.records import make_relative_to_cwd

    if row["misses"]:
        print(f"\nWhere the first hit of {row['mode']} is wrong:")
    for miss in row["misses"]:
        result = f"is at rank {miss['rank']}" if miss["rank"] else "was not found"
        expected, first_hit = (
            miss["expected"][0][:80],
            make_relative_to_cwd(miss["first_hit"] or "none"),
        )
        print(sanitize_text(f"  {miss['question'][:200]}"))
        print(sanitize_text(f'    "{expected}" {result}. The first hit: {first_hit}'))


def _print_diagnosis(row: Row, *, with_examples: bool) -> None:
    mode = row["mode"]
    if "baseline" in row:
        low, high = row["difference_interval"]
        verdict = "better than" if low > 0 else "worse than" if high < 0 else "within noise of"
        print(
            f"\n{mode} is {verdict} {sanitize_text(row['baseline'])}: {row['difference']:+.4f} "
            f"({low:+.3f} to {high:+.3f}), {row['wins']} queries up and {row['losses']} down."
        )
        for query in row["best"] + row["worst"] if with_examples else ():
            line = f"  {query['difference']:+.2f}  {query['query_id']}  {query['text'][:80]}"
            print(sanitize_text(line))
    if (recall := row.get("candidate_recall")) is not None:
        print(f"The candidates of {mode} contain {recall:.1%} of the relevant documents.")
