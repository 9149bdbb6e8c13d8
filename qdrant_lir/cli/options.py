"""Flags that several commands share. Each maps to the setting of the same name."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Option

from qdrant_lir.settings import TRAINED_STAGES, SearchSettings, Settings
from qdrant_lir.settings.search import REPEATABLE, select_options

Command = Callable[..., None]
Flags = dict[str, tuple[Any, str]]

Json = Annotated[bool, Option("--json", help="Print JSON Lines.")]
Yes = Annotated[bool, Option("--yes", help="Let --sync remove every document under a path.")]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="EXPR", help="A filter such as year>=2020 or lang=en|de. Several must all match."
    ),
]
Paths = Annotated[
    list[str] | None, Option(help="Only this file, directory or glob, such as **/*.py.")
]

CONNECTION: Flags = {
    "index": (Path, "The directory of an embedded index. [default: ./qdrant-lir-index]"),
    "url": (str, "A Qdrant server. Its key is read from QDRANT_API_KEY."),
    "collection": (str, "The collection on that server."),
    "grpc": (bool, "Connect to the server over gRPC."),
    "wait": (float, "Seconds to wait for another process's lock or response. [default: 60]"),
    "config": (Path, "A settings file. [default: ./qdrant-lir.toml]"),
}
TENANT: Flags = {"tenant": (str, "Use only this tenant's documents.")}
RUNTIME: Flags = {
    "model": (str, "A Hugging Face name or a local directory."),
    "device": (str, "auto, cpu, cuda, cuda:1 or mps."),
    "threads": (int, "How many cores to use. [default: all]"),
    "trust_remote_code": (bool, "Let the checkpoint run its own code."),
}
BUILD: Flags = {
    "preset": (str, "fast, multilingual or article."),
    "query_prompt": (str, "Text to put before each query."),
    "passage_prompt": (str, "Text to put before each passage."),
    "passage_length": (int, "Tokens in a passage. [default: the model's]"),
    "precision": (str, "The model's: int8 or float32."),
    "datatype": (str, "Stored tokens: uint8, float32, float16 or turbo4."),
    "pool_factor": (float, "Store one token in this many."),
    "token_layer": (int, "Take tokens from this one layer."),
    "token_layers": (str, "Take tokens from these layers, such as 3,7,11. [default: by model]"),
    "width": (int, "Project tokens to this width; 0 keeps the model's."),
    "language": (str, "BM25's stop words and stemmer. [default: english]"),
    "shards": (int, "Shards of a new collection."),
    "replicas": (int, "Copies of each shard."),
    "on_disk": (bool, "Keep the server's first-stage vectors on disk."),
}
FirstStages = Annotated[
    list[str] | None,
    Option(metavar="NAME", help=f"Add one of {', '.join(TRAINED_STAGES)} to the index."),
]
TRAINING: Flags = {
    "train_queries": (Path, "Train splate on these queries. [default: ones drawn from the corpus]"),
    "adapter": (Path, "Load splate's adapter from this file, and train nothing."),
    "save_adapter": (Path, "Save splate's adapter to this file."),
    "passage_terms": (int, "Splate terms kept for a passage. [default: 100]"),
}


def derive_flags(fields: Mapping[str, FieldInfo]) -> Flags:
    """Return a flag for each search option. `validate_settings` checks the values."""
    flags: Flags = {}
    for name, field in fields.items():
        types = get_args(field.annotation) or (field.annotation,)
        kind = next((kind for kind in (bool, int, float) if kind in types), str)
        choices = [
            choice
            for t in (field.annotation, *types)
            if get_origin(t) is Literal
            for choice in get_args(t)
        ]
        help = f"{field.description}" + (f" One of {', '.join(choices)}." if choices else "")
        help += f" [default: {field.default}]" if field.default else ""
        flags[name] = list[str] if REPEATABLE in field.metadata else kind, help
    return flags


REQUEST = derive_flags(select_options(exclude=SearchSettings.model_fields))
MODE = derive_flags({"mode": SearchSettings.model_fields["mode"]})
RANKING = derive_flags(select_options(exclude=[*REQUEST, *MODE]))


def add_settings_flags(
    *groups: Flags, request: Flags | None = None
) -> Callable[[Command], Command]:
    """Add the flags of `groups` to a command, and pass it `Settings` as its first argument.

    The flags of `request` are not settings, and are passed as keyword arguments.
    """
    flags = {name: flag for group in groups for name, flag in group.items()}

    def add_flags(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            command(Settings.load(**{name: arguments.pop(name) for name in flags}), **arguments)

        _, *declared = inspect.signature(command).parameters.values()
        parameters = [p for p in declared if p.kind is not p.VAR_KEYWORD] + [
            _build_parameter(name, *flag) for name, flag in ((request or {}) | flags).items()
        ]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {p.name: p.annotation for p in parameters}
        return run_command

    return add_flags


def _build_parameter(name: str, kind: Any, help: str) -> inspect.Parameter:
    option = Option(f"--{name.replace('_', '-')}", help=help, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
