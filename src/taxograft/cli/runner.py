"""The steps that every command which outputs placements shares."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import Option

import taxograft
from taxograft.cli import options
from taxograft.cli.destination import Destination, OutputFormatOption
from taxograft.cli.display import print_placements
from taxograft.cli.llm_options import LlmArguments
from taxograft.cli.options import ModelArguments, ReadingArguments
from taxograft.cli.terminal import format_count, print_notice, show_progress, write_standard_output
from taxograft.errors import TaxograftError
from taxograft.utils.progress import ignore_progress

if TYPE_CHECKING:
    from taxograft.formats.terms import TermFile
    from taxograft.placement import PlacerSettings
    from taxograft.placement.output import StatusCounts
    from taxograft.placement.streaming import JobRunner

TermSource: TypeAlias = AbstractContextManager["TermFile | list[taxograft.Term]"]
PlacerFactory: TypeAlias = Callable[["taxograft.Taxonomy", "PlacerSettings"], "taxograft.Placer"]


@dataclass(frozen=True)
class RunArguments:
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .xlsx, .jsonl or .md file. - is standard output.",
        ),
    ] = None
    output_format: OutputFormatOption = None
    top: Annotated[int, Option(min=1, metavar="N", help="Candidates for each term.")] = 5
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="A Dask scheduler, whose workers place the terms."),
    ] = None


with_run_options = options.expand_option_group(RunArguments)


def run_placement(
    path: str,
    terms_path: str | None,
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    llm_arguments: LlmArguments,
    run_arguments: RunArguments,
    *,
    open_inputs: Callable[[], TermSource],
    create_placer: PlacerFactory,
    nest: bool = False,
    further_inputs: Sequence[str | None] = (),
) -> None:
    """Place the terms from `open_inputs` in the taxonomy at `path`, and write or print them.

    `terms_path` is the file that `open_inputs` reads, or None for terms on the command line.
    `further_inputs` are the other files that the command reads, which no output may replace.
    """
    from taxograft.formats.stated_positions import has_stated_position
    from taxograft.formats.terms import TermFile
    from taxograft.placement import streaming
    from taxograft.placement.joint import MAX_JOINT_TERMS
    from taxograft.placement.output import OUTPUT_SUFFIXES, StatusCounts, write_placements

    top, scheduler = run_arguments.top, run_arguments.scheduler
    inputs = path, terms_path, *further_inputs
    destination = Destination.from_options(
        run_arguments.output,
        run_arguments.output_format,
        OUTPUT_SUFFIXES,
        [*inputs, *(model_arguments.encoder or [])],
    )
    output = destination.path if destination else None
    if scheduler is not None and (destination is None or terms_path is None):
        raise TaxograftError("With --scheduler, give the terms as a file or as -, and give -o.")
    llm = llm_arguments.build_settings(*inputs, output=output)
    if llm and scheduler is not None:
        raise TaxograftError("--llm runs on this machine, so leave out --scheduler.")
    with open_inputs() as terms, _open_runner(scheduler) as run_job:
        if output is not None and isinstance(terms, TermFile):
            streaming.check_workbook_limits(terms, output)
        # With an LLM, the response cache resumes an interrupted run, and the batch stays whole.
        is_long = len(terms) > streaming.MAX_IN_MEMORY_TERMS and not llm
        if is_long and nest and len(terms) <= MAX_JOINT_TERMS:
            is_long = not any(map(has_stated_position, terms))  # Their links need one batch.
        is_streamed = scheduler is not None or is_long
        taxonomy = read_arguments.load_taxonomy(path)
        with show_progress() as progress:
            settings = model_arguments.build_settings(read_arguments, progress)
            settings["llm"] = llm
            placer = create_placer(taxonomy, settings)
            _print_taxonomy_notices(path, taxonomy)
            if is_streamed:
                # The stream is consumed after this block, as each chunk would restart the bar.
                results: Iterable[taxograft.Placement] = placer.stream(terms, top)
            else:
                results = placer.place(terms, top, nest=nest)
        if is_streamed and nest:
            max_count = streaming.MAX_IN_MEMORY_TERMS
            cause = "On a cluster" if scheduler else f"With over {max_count:,} terms"
            print_notice(f"{cause}, each term is placed on its own, and none is put under another.")
        if destination is None:
            print_placements(results)
            return
        if is_streamed and isinstance(terms, TermFile):
            counts = _stream_placements(placer, terms, destination, top, run_job)
        else:
            destination.write_results(placements := list(results), write_placements)
            counts = StatusCounts.from_placements(placements)
        _print_summary(counts, destination.name)


def _stream_placements(
    placer: "taxograft.Placer",
    terms: "TermFile",
    destination: Destination,
    top: int,
    run_job: "JobRunner",
) -> "StatusCounts":
    from taxograft.placement.piping import pipe_placements
    from taxograft.placement.streaming import PlacementJob, place_file

    path, suffix = destination
    # A progress bar would overwrite results that go to the same terminal.
    is_displayed = path is None and sys.stdout.isatty()
    with nullcontext(ignore_progress) if is_displayed else show_progress() as progress:
        if path:
            return place_file(placer, terms, path, top, run_job, progress, suffix)
        job = PlacementJob(placer, top, suffix)
        return pipe_placements(job, terms, write_standard_output, run_job, progress)


def open_term_source(path: str | None, labels: list[str], definitions: list[str]) -> TermSource:
    """Open the file at `path`, or else the terms of --term and --definition."""
    from taxograft.formats.terms import open_terms

    if (path is None) == (not labels):
        raise TaxograftError(
            "Give the terms one way: as a file, as - for standard input, or by --term. "
            "Quote a term of several words."
        )
    if definitions and len(definitions) != len(labels):
        raise TaxograftError("Give one --definition for each --term, or none.")
    if path is not None:
        return open_terms(path)
    texts = zip(labels, definitions or [""] * len(labels), strict=True)
    return nullcontext(
        [taxograft.Term(" ".join(label.split()), " ".join(text.split())) for label, text in texts]
    )


@contextmanager
def _open_runner(scheduler: str | None) -> Iterator["JobRunner"]:
    """Connect to the cluster first, so that a wrong address fails before training."""
    if scheduler is None:
        yield map
        return
    from taxograft.placement.dask_backend import DaskCluster

    # Dask logs tracebacks for errors that are reported with a clear message anyway.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with closing(DaskCluster(scheduler)) as cluster:
        cluster.count_threads()
        yield cluster.map_chunks


def _print_taxonomy_notices(path: str, taxonomy: "taxograft.Taxonomy") -> None:
    if taxonomy.problems:
        problems = format_count(len(taxonomy.problems), "problem")
        print_notice(f"{path} has {problems}; see taxograft info.")
    if not taxonomy.edge_count:
        print_notice(f"No concept in {path} has a parent. If some should, see docs/formats.md.")


def _print_summary(counts: "StatusCounts", output: str) -> None:
    for error in counts.errors:
        print_notice(f"Not placed: {error}.")
    statuses = ", ".join(f"{n:,} {status}" for status, n in counts.statuses.items())
    print_notice(f"Wrote {format_count(counts.term_count, 'term')} to {output}: {statuses}.")
