"""The `evaluate` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import taxograft
from taxograft.cli import options
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.options import (
    ModelArguments,
    ReadingArguments,
    with_model_options,
    with_reading_options,
)
from taxograft.cli.terminal import create_console, print_notice, show_progress


@with_reading_options
@with_model_options
@with_llm_options
def evaluate(
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    llm_arguments: LlmArguments,
    path: options.TaxonomyPath,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Terms, with the answers in a parents column.")
    ] = None,
    against: Annotated[
        str | None, Option(metavar="NEWER_RELEASE", help="Test on what a later release added.")
    ] = None,
    classify: Annotated[
        bool, Option("--classify", help="Measure classify instead: --test has filed items.")
    ] = False,
    examples: options.ExamplesPath = None,
    inner: options.InnerFlag = False,
    valid: options.ValidationPath = None,
    seed: options.Seed = 0,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the error analysis as one page.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Measure how often the suggestions are right.

    Without --test or --against, 10% of the concepts are held out and placed again.
    """
    if not classify and (examples is not None or inner):
        raise taxograft.TaxograftError("--examples and --inner need --classify.")
    inputs = path, test, against, valid, examples
    if report is not None:
        options.check_output(report, *inputs, *model_arguments.encoder or [])
        if report.suffix.lower() not in (".html", ".htm"):
            raise taxograft.InputError(report, "the report's name must end in .html.")
    llm = llm_arguments.build_settings(*inputs, output=report)
    taxonomy = read_arguments.load_taxonomy(path)
    with show_progress() as progress:
        settings = model_arguments.build_settings(read_arguments, progress)
        settings["llm"] = llm
        read_queries = taxograft.read_examples if classify else taxograft.read_queries
        settings["valid"] = () if valid is None else read_queries(valid, taxonomy)
        settings["seed"], settings["examples"] = seed, examples
        result = taxograft.evaluate(
            taxonomy,
            test=None if test is None else read_queries(test, taxonomy),
            against=None if against is None else read_arguments.load_taxonomy(against),
            classify=classify,
            inner=inner,
            **settings,
        )
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        _print_evaluation(result)
    if report is not None:
        language = read_arguments.language or "en"
        result.save_report(report, language, taxonomy_path=path, queries_path=test or against)
        print_notice(f"Wrote the report to {report}.")


def _print_evaluation(result: "taxograft.Evaluation") -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    from taxograft.evaluation.metrics import METRIC_LABELS

    scores_by_method = {result.method: result.scores, **result.baselines}
    table = Table("", *scores_by_method, box=box.SIMPLE_HEAD, pad_edge=False)
    for metric, heading in METRIC_LABELS.items():
        cells = []
        for scores in scores_by_method.values():
            lower_bound, upper_bound = scores.intervals[metric]
            bounds = (f" ({lower_bound:.1f}-{upper_bound:.1f})", "dim")
            cells.append(Text.assemble(f"{getattr(scores, metric):5.1f}", bounds))
        table.add_row(heading, *cells)
    console = create_console()
    console.print(result.summary)
    console.print(table)
    console.print(
        "Scores are out of 100, with 95% intervals. H@k: a right parent is in the first k."
    )
    table = Table(
        "Confidence from", "Terms", "Coverage", "H@1", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for column in table.columns:
        column.justify = "right"
    confidence = result.confidence
    for threshold_row in confidence.cuts:
        if threshold_row.n:
            table.add_row(
                f"{threshold_row.min_confidence:.2f}",
                f"{threshold_row.n:,}",
                f"{threshold_row.coverage:.1f}",
                f"{threshold_row.h1:.1f}",
            )
    console.print(table)
    console.print(
        f"Confidence is off by {confidence.calibration_error:.3f} on average "
        "(the calibration error)."
    )
