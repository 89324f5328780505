"""The `train` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import taxograft
from taxograft.cli import options
from taxograft.cli.options import (
    ReadingArguments,
    TrainingArguments,
    with_reading_options,
    with_training_options,
)
from taxograft.cli.terminal import print_notice, show_progress


@with_reading_options
@with_training_options
def train(
    read_arguments: ReadingArguments,
    training_arguments: TrainingArguments,
    path: options.TaxonomyPath,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The directory to save the model in.")
    ],
    valid: options.ValidationPath = None,
    seed: options.Seed = 0,
) -> None:
    """Train a method on a taxonomy and save it, for --model.

    After an interruption, the same command resumes.
    """
    from taxograft.methods.persistence import check_model_directory

    check_model_directory(output)
    options.restrict_umask(output, path, valid)
    taxonomy = read_arguments.load_taxonomy(path)
    with show_progress() as progress:
        settings = training_arguments.build_settings(read_arguments, progress)
        settings["valid"] = () if valid is None else taxograft.read_queries(valid, taxonomy)
        settings["seed"] = seed
        placer = taxograft.Placer(taxonomy, **settings)
    placer.save(output)
    print_notice(f"Saved the {placer.method} model in {output}.")
