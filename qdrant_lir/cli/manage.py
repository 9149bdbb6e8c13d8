"""`qdrant-lir delete`, `update`, `info`, `copy`, `check`, `compact` and `upgrade`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from qdrant_lir.cli import summary
from qdrant_lir.cli.options import (
    BUILD,
    CONNECTION,
    RUNTIME,
    TENANT,
    Json,
    Paths,
    Where,
    Yes,
    add_settings_flags,
)
from qdrant_lir.cli.terminal import (
    format_count,
    open_progress_bar,
    print_json,
    print_message,
    sanitize_text,
)
from qdrant_lir.errors import UsageError
from qdrant_lir.settings import IndexSettings, Settings


@add_settings_flags(CONNECTION, TENANT)
def delete(
    settings: Settings,
    ids: Annotated[list[str] | None, Argument(help="The documents' ids, or files' paths.")] = None,
    where: Where = None,
    path: Paths = None,
) -> None:
    """Remove documents, by id, by path or by filter. Given several, a document must match all.

    \b
      qdrant-lir delete a1 a2
      qdrant-lir delete --path notes/drafts
      qdrant-lir delete --where "year<2000"
    """
    from qdrant_lir.index import Index

    with Index.from_settings(settings, create=False) as index:
        deleted = index.delete(ids or None, where=where, path=path or None)
    print_message(f"Deleted {format_count(deleted, 'document')}.")
    if (absent := len(set(ids or ())) - deleted) > 0 and not (where or path):
        print_message(f"Not in the index: {format_count(absent, 'id')}.")


@add_settings_flags(CONNECTION, TENANT)
def update(
    settings: Settings,
    ids: Annotated[list[str] | None, Argument(help="The documents' ids, or files' paths.")] = None,
    where: Where = None,
    path: Paths = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Give a field this value.")
    ] = None,
    unset: Annotated[list[str] | None, Option(metavar="KEY", help="Remove a field.")] = None,
) -> None:
    """Set or unset metadata, with no encoding. Later ingests keep the change.

    \b
      qdrant-lir update policies/leave-2019.pdf --set status=obsolete
      qdrant-lir update --where team=legal --unset draft
    """
    from qdrant_lir.index import Index

    values: dict[str, Any] = {}
    for assignment in assignments or ():
        key, _, value = map(str.strip, assignment.partition("="))
        if not key or not value:
            raise UsageError(f'--set "{assignment}" needs a key and a value, as in team=legal.')
        values.setdefault(key, []).append(value)
    values = {key: items if items[1:] else items[0] for key, items in values.items()}
    with Index.from_settings(settings, create=False) as index:
        count = index.update_metadata(ids or None, where=where, path=path, set=values, unset=unset)
    print_message(f"Updated {format_count(count, 'document')}.")
    if (absent := len(set(ids or ())) - count) > 0 and not (where or path):
        print_message(f"Not in the index: {format_count(absent, 'id')}.")
        raise Exit(1)


@add_settings_flags(CONNECTION, TENANT)
def info(settings: Settings, json: Json = False) -> None:
    """Describe an index."""
    from qdrant_lir.index import Index

    with Index.from_settings(settings, create=False) as index:
        fields = index.info()
    if json:
        print_json(fields)
        return
    size = fields.pop("disk_bytes")
    fields |= {"stages": ", ".join(fields["stages"]), "disk": size and f"{size / 2**20:,.1f} MiB"}
    for name, value in fields.items():
        if value not in (None, ""):
            print(sanitize_text(f"{name.replace('_', ' '):<16}{value}"))


@add_settings_flags(CONNECTION, TENANT, RUNTIME, BUILD)
def copy(
    settings: Settings,
    to_index: Annotated[Path | None, Option(help="The directory to copy to.")] = None,
    to_url: Annotated[str | None, Option(help="The server to copy to. [default: --url]")] = None,
    to_collection: Annotated[str | None, Option(help="The collection to copy to.")] = None,
    sync: Annotated[
        bool, Option("--sync", help="Remove documents that only the copy has.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Copy an index to a directory or a server. Run it again to resume, or to refresh a backup.

    Vectors are copied unchanged. With --model, or another setting that affects them, the stored
    text is encoded again.

    \b
      qdrant-lir copy --to-url http://localhost:6333 --to-collection papers
      qdrant-lir copy --to-index upgraded --model sentence-transformers/all-mpnet-base-v2
    """
    from qdrant_lir.index import Index

    to_url = to_url or (settings.url if to_collection else None)
    if bool(to_index) == bool(to_collection) or bool(to_url) != bool(to_collection):
        raise UsageError("Say where to copy: either --to-index, or --to-url with --to-collection.")
    started = time.monotonic()
    with (
        Index.from_settings(settings.reset_section(IndexSettings), create=False) as source,
        source.open_copy(settings.replace_location(to_index, to_url, to_collection)) as target,
        open_progress_bar("Copying", "documents") as show,
    ):
        total = source.info()["documents"]
        report = source.copy_to(target, sync=sync, yes=yes, progress=lambda r: show(r.done, total))
    summary.print_problems(report.problems)
    summary.print_report(report, time.monotonic() - started)
    if report.problems:
        raise Exit(1)


@add_settings_flags(CONNECTION, RUNTIME)
def check(
    settings: Settings,
    repair: Annotated[
        bool, Option("--repair", help="Back up the index, and recover the readable data.")
    ] = False,
    json: Json = False,
) -> None:
    """Verify the index, and report damaged files and the documents that they affect."""
    from qdrant_lir.index import Index

    integrity_report = Index.check_at(
        repair=repair, config=settings.config, **settings.model_dump(exclude_unset=True)
    )
    if json:
        print_json(
            asdict(integrity_report)
            | {"set_aside": integrity_report.set_aside and str(integrity_report.set_aside)}
        )
    else:
        summary.print_integrity_report(integrity_report)
    if not (integrity_report.is_sound or integrity_report.repaired):
        raise Exit(1)


@add_settings_flags(CONNECTION)
def compact(settings: Settings) -> None:
    """Reclaim the space of deleted documents, and erase their text from the index's files."""
    from qdrant_lir.index import Index

    with Index.from_settings(settings, create=False) as index:
        index.compact()
        size = index.info()["disk_bytes"]
    if size is None:
        print_message(
            "Removed what interrupted writes had left. The server vacuums its own files and log."
        )
    else:
        print_message(f"Compacted. The index takes {size / 2**20:,.1f} MiB, without its log.")


@add_settings_flags(CONNECTION)
def upgrade(settings: Settings) -> None:
    """Migrate an index of an earlier release, as a write would. Nothing is encoded."""
    from qdrant_lir.index import Index

    with Index.from_settings(settings, create=False) as index:
        print_message(f"The index is {'now' if index.upgrade() else 'already'} up to date.")
