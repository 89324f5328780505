"""The `serve` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import taxograft
from taxograft.cli import options
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.options import (
    ModelArguments,
    Port,
    ReadingArguments,
    ServerArguments,
    with_model_options,
    with_reading_options,
    with_server_options,
)
from taxograft.cli.terminal import print_notice, show_progress


@with_reading_options
@with_model_options
@with_llm_options
@with_server_options
def serve(
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    llm_arguments: LlmArguments,
    server_arguments: ServerArguments,
    path: options.TaxonomyPath,
    port: Port = 8000,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="A site besides OpenRefine's whose pages may call /reconcile. May be repeated.",
        ),
    ] = None,
    examples: options.ExamplesPath = None,
    inner: options.InnerFlag = False,
) -> None:
    """Place terms and classify items over HTTP, for programs and for OpenRefine."""
    from taxograft.web.guards import parse_origin
    from taxograft.web.service import create_service_app

    origins = [parse_origin(url) for url in allow_origin or ()]
    llm = llm_arguments.build_settings(path, examples)
    server = server_arguments.create_server(port)
    taxonomy = read_arguments.load_taxonomy(path)
    with show_progress() as progress:
        settings = model_arguments.build_settings(read_arguments, progress)
        settings["llm"] = llm
        placer = taxograft.Placer(taxonomy, **settings)
        # Warm up, so that a missing file or a wrong API key fails before the first request.
        placer.place(next(iter(taxonomy.values())).label)
        is_configured = examples is not None or inner
        classifier = (
            taxograft.Classifier.from_placer(placer, examples, inner) if is_configured else None
        )

    def print_address() -> None:
        token = "?token=TOKEN" * bool(server_arguments.token)
        print_notice(f"Serving at {server.get_url()} until Ctrl-C.")
        print_notice(f"In OpenRefine, add the service {server.get_url('/reconcile')}{token}")

    app = create_service_app(placer, Path(path).name, server.access_policy, origins, classifier)
    server.serve_forever(app, print_address)
