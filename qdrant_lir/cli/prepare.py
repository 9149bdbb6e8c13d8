"""`qdrant-lir prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from qdrant_lir.cli.options import BUILD, CONNECTION, RUNTIME, add_settings_flags
from qdrant_lir.cli.terminal import print_message
from qdrant_lir.settings import Settings

_ALL_FLAGS = BUILD | RUNTIME | CONNECTION
_FLAG_NAMES = ("preset", "model", "token_layers", "trust_remote_code", "config")


@add_settings_flags({name: _ALL_FLAGS[name] for name in _FLAG_NAMES})
def prepare(
    settings: Settings,
    output: Annotated[Path, Option(metavar="DIR", help="The directory to write.")],
) -> None:
    """Write a model to a directory, for use with --model DIR offline and without torch.

    \b
      qdrant-lir prepare --output model
      qdrant-lir prepare --model sentence-transformers/all-mpnet-base-v2 --output mpnet
    """
    from qdrant_lir.encoding.prepared import prepare_model

    prepare_model(settings, output)
    print_message(f"Prepared {settings.model}. Use it with --model {output}.")
