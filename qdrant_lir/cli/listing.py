"""`qdrant-lir list` and `export`."""

from typing import Annotated

from typer import Option

from qdrant_lir.cli.options import CONNECTION, TENANT, Json, Paths, Where, add_settings_flags
from qdrant_lir.cli.terminal import print_json, sanitize_text
from qdrant_lir.settings import Settings


@add_settings_flags(CONNECTION, TENANT)
def list_documents(
    settings: Settings,
    where: Where = None,
    path: Paths = None,
    count_by: Annotated[
        str | None, Option(metavar="FIELD", help="Count the documents by this field's values.")
    ] = None,
    json: Json = False,
) -> None:
    """List the stored documents, each by its id and title.

    \b
      qdrant-lir list --path notes/ --where "year>=2020"
      qdrant-lir list --count-by source
    """
    from qdrant_lir.index import Index
    from qdrant_lir.records import make_relative_to_cwd

    with Index.from_settings(settings, create=False) as index:
        if count_by is not None:
            for value, count in index.count_by(count_by, where=where, path=path or None):
                if json:
                    print_json({"value": value, "count": count})
                else:
                    print(f"{count:>7}  {'(none)' if value is None else sanitize_text(str(value))}")
            return
        for listing in index.list(where=where, path=path or None):
            if json:
                print_json(vars(listing))
            else:
                print(
                    sanitize_text(make_relative_to_cwd(listing.id)),
                    sanitize_text(listing.title[:200]),
                    sep="\t",
                )


@add_settings_flags(CONNECTION, TENANT)
def export(settings: Settings, where: Where = None, path: Paths = None) -> None:
    """Print the stored documents as JSON Lines, which `ingest` reads back to an equal index.

    \b
      qdrant-lir export > backup.jsonl
    """
    from qdrant_lir.index import Index

    with Index.from_settings(settings, create=False) as index:
        for record in index.export(where=where, path=path or None):
            print_json(record)
