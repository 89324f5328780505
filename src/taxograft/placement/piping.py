"""Stream placements to a pipe, which gets each chunk as soon as it is placed."""

from collections.abc import Callable

from taxograft.formats.terms import TermFile
from taxograft.placement.output import StatusCounts, encode_header, encode_part, widen_headings
from taxograft.placement.streaming import JobRunner, PlacementJob, iter_chunks
from taxograft.utils.progress import ProgressCallback


def pipe_placements(
    job: PlacementJob,
    terms: TermFile,
    write_data: Callable[[bytes], None],
    run_job: JobRunner,
    progress: ProgressCallback,
) -> StatusCounts:
    """Pass the output of `place_file` to `write_data`, in constant memory and without a journal."""
    counts, headings = StatusCounts({}, []), list[object]()
    # The header cannot be rewritten, so it covers the most candidates that any term can have.
    rank_count = min(job.top, len(job.placer.taxonomy) + 1)
    for part in run_job(job, iter_chunks(job.placer, terms, 0)):
        if not counts.term_count:
            headings = widen_headings(part.headings, rank_count, job.suffix)
            write_data(encode_header(headings, job.suffix))
        write_data(encode_part(part, headings, job.suffix))
        counts = counts.merge_with(part.counts)
        progress("Placing", counts.term_count, len(terms))
    return counts
