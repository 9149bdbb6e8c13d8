"""`qdrant-lir ingest`."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from qdrant_lir.cli import summary
from qdrant_lir.cli.options import (
    BUILD,
    CONNECTION,
    RUNTIME,
    TENANT,
    TRAINING,
    FirstStages,
    Yes,
    add_settings_flags,
)
from qdrant_lir.cli.terminal import open_progress_bar, print_message
from qdrant_lir.errors import NoDocumentsError, UsageError
from qdrant_lir.settings import TRAINED_STAGES, SearchSettings, Settings, validate_settings

if TYPE_CHECKING:
    from qdrant_lir.ingest.report import Report
    from qdrant_lir.readers.files import Files
    from qdrant_lir.readers.protocol import DocumentSource


@add_settings_flags(CONNECTION, TENANT, RUNTIME, BUILD, TRAINING)
def ingest(
    settings: Settings,
    paths: Annotated[
        list[Path] | None, Argument(help="Files and directories, or - for stdin.")
    ] = None,
    sync: Annotated[
        bool, Option("--sync", help="Remove documents that are gone from these paths.")
    ] = False,
    watch: Annotated[
        bool, Option("--watch", help="Sync, and then follow every change until interrupted.")
    ] = False,
    yes: Yes = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Report what would change, and change nothing.")
    ] = False,
    first_stage: FirstStages = None,
    id_field: Annotated[str | None, Option(help="The field that holds a record's id.")] = None,
    text_field: Annotated[
        list[str] | None, Option(help="The field that holds its text. Repeat it for several.")
    ] = None,
    title_field: Annotated[str | None, Option(help="The field that holds its title.")] = None,
    encoding: Annotated[str | None, Option(help="The files' encoding. [default: detected]")] = None,
    format: Annotated[str | None, Option(help="Such as csv, where no extension says so.")] = None,
    exclude: Annotated[
        list[str] | None, Option(help="Leave out what this gitignore pattern matches.")
    ] = None,
    root: Annotated[
        Path | None, Option(help="Make ids and sources relative to this directory.")
    ] = None,
    base_url: Annotated[
        str | None, Option(help="Where the files are published, for the links of hits.")
    ] = None,
    tag: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Give every document this metadata.")
    ] = None,
    from_collection: Annotated[
        str | None, Option(help="Read this Qdrant collection, not files.")
    ] = None,
    from_url: Annotated[str | None, Option(help="Its server. [default: --url]")] = None,
) -> None:
    """Add files to an index, which is created if need be. Unchanged documents are skipped.

    \b
      qdrant-lir ingest notes/ papers.jsonl --sync
      qdrant-lir ingest docs/ --watch --tag team=legal
      qdrant-lir ingest export.csv --id-field sku --text-field details
    """
    from qdrant_lir.readers.files import Files
    from qdrant_lir.stages.trained import validate_stage_name

    validate_settings(SearchSettings, {"stages": first_stage or None}, "--first-stage")
    for name in set(first_stage or ()).intersection(TRAINED_STAGES):
        validate_stage_name(name)
    if (paths and from_collection) or not (paths or from_collection or first_stage):
        raise UsageError("Specify what to ingest: either paths, or --from-collection.")
    if first_stage and settings.tenant:
        raise UsageError("A first stage covers the whole index. Add it with no --tenant.")
    if from_collection and (root or base_url or tag):
        raise UsageError("--root, --base-url and --tag are for files, and not --from-collection.")
    if watch and (dry_run or first_stage or not paths):
        raise UsageError("--watch follows paths. Run --dry-run and --first-stage without it.")
    source: DocumentSource
    if from_collection:
        source = _open_collection_source(
            settings, from_collection, from_url, text_field, title_field
        )
    else:
        source = Files(
            *paths or (),
            id_field=id_field,
            text_field=text_field,
            title_field=title_field,
            encoding=encoding,
            format=format,
            exclude=exclude or (),
            root=root,
            base_url=base_url,
            tag=tag or (),
        )
        if watch:
            _watch_files(settings, source, yes=yes)
            return

    started = time.monotonic()
    try:
        report = _run_ingest(
            settings, source, sync=sync, yes=yes, dry_run=dry_run, stages=first_stage or []
        )
    except NoDocumentsError:
        summary.print_skipped(source.skipped)
        summary.print_problems(source.problems)
        if source.problems:
            raise Exit(1) from None
        raise
    summary.print_text_columns(source.text_columns if isinstance(source, Files) else {})
    summary.print_skipped(source.skipped)
    summary.print_problems(report.problems)
    has_counts = report.done or report.removed or report.kept
    if has_counts or ((paths or from_collection) and not report.problems):
        summary.print_report(report, time.monotonic() - started)
    if report.problems:
        raise Exit(1)


def _run_ingest(
    settings: Settings,
    source: DocumentSource,
    *,
    sync: bool,
    yes: bool,
    dry_run: bool,
    stages: list[str],
) -> Report:
    from qdrant_lir.index import Index

    with Index.open_for_source(settings, source, dry_run=dry_run) as (index, documents):
        with open_progress_bar("Ingesting", "documents") as show_progress:
            report = index.ingest(
                documents,
                sync=sync,
                yes=yes,
                dry_run=dry_run,
                progress=lambda report: show_progress(report.done, source.estimate_count()),
            )
        for name in () if dry_run else stages:
            index.add_stage(name)
            print_message(f"The {name} stage is ready. Search with --mode {name}.")
    return report


def _watch_files(settings: Settings, files: Files, *, yes: bool) -> None:
    from qdrant_lir.index import Index

    files.resolve_watch_paths()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Index.from_settings(settings) as index, suppress(KeyboardInterrupt):
        for step, (changed_files, report) in enumerate(index.watch(files, yes=yes)):
            has_written = report.done > report.unchanged or report.removed or report.kept
            if step == 0 or has_written:  # Print nothing for an editor's temporary files.
                summary.print_text_columns(changed_files.text_columns)
                summary.print_skipped(changed_files.skipped)
                summary.print_report(report)
            summary.print_problems(report.problems)
            if step == 0:
                print_message("Watching for changes. Ctrl-C stops.")


def _open_collection_source(
    settings: Settings, name: str, url: str | None, text: list[str] | None, title: str | None
) -> DocumentSource:
    from qdrant_lir.readers.qdrant import QdrantPoints
    from qdrant_lir.stores.remote.connection import create_client

    if not (url := url or settings.url):
        raise UsageError("Specify the server of that collection with --url or --from-url.")
    if (url, name) == (settings.url, settings.collection):
        raise UsageError("The index needs a collection of its own. Give --collection another name.")
    return QdrantPoints(create_client(settings.replace_location(url=url)), name, text, title)
