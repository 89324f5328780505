"""Read WN18RR-hp from the rows that Cho et al. released and a WordNet 3.0 database."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Edge, Query, Taxonomy, Term

GROUPS = ("noun", "instance", "verb")


@dataclass(frozen=True)
class GroupDataset:
    wordnet: Taxonomy
    """All synsets of the group's part of speech. The paper computes Wu-Palmer in this taxonomy."""
    edges: list[Edge]
    """The training rows. A method may use only these and the edges above their parents."""
    valid: list[Query]
    test: list[Query]


def read_group(directory: Path, group: str, wordnet: Taxonomy) -> GroupDataset:
    """Read train.txt, valid.txt and test.txt from the subdirectory `group` of `directory`."""
    part_of_speech = "v" if group == "verb" else "n"
    synsets = Taxonomy(c for c in wordnet.values() if c.id.rsplit(".", 2)[1] == part_of_speech)

    def read_edges(split: str) -> list[Edge]:
        source, edges = SourceFile.from_path(directory / group / f"{split}.txt"), []
        for line_number, line in enumerate(source.text.split("\n"), 1):
            if fields := line.split():
                if len(fields) != 3 or fields[0] not in synsets or fields[2] not in synsets:
                    raise source.make_error(
                        "this is not a link between WordNet 3.0 synsets.", line_number
                    )
                edges.append(Edge(fields[0], fields[2], group))
        return edges

    def read_queries(split: str) -> list[Query]:
        return [
            Query(replace(Term.from_concept(synsets[edge.child]), relation=group), (edge.parent,))
            for edge in read_edges(split)
        ]

    # One verb row would create a cycle, and the authors' released paths omit it too.
    edges = [edge for edge in read_edges("train") if edge.parent in synsets[edge.child].parents]
    return GroupDataset(synsets, edges, read_queries("valid"), read_queries("test"))


def anonymize_group(dataset: GroupDataset) -> GroupDataset:
    """Return `dataset` as a user's taxonomy: shuffled, with opaque ids and without lexnames.

    Its `wordnet` holds only the training edges and those above them, which all become `edges`.
    """
    concepts = list(dataset.wordnet.extract_subgraph(dataset.edges).values())
    random.Random(0).shuffle(concepts)
    masked_ids = {concept.id: f"c{index}" for index, concept in enumerate(concepts)}

    def mask_parents(ids: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(masked_ids.get(id, "absent") for id in ids)

    def mask_queries(queries: list[Query]) -> list[Query]:
        return [
            Query(replace(query.term, id=f"q{index}", relation=""), mask_parents(query.parents))
            for index, query in enumerate(queries)
        ]

    taxonomy = Taxonomy(
        replace(c, id=masked_ids[c.id], parents=mask_parents(c.parents), category="")
        for c in concepts
    )
    return GroupDataset(
        taxonomy, taxonomy.list_edges(), mask_queries(dataset.valid), mask_queries(dataset.test)
    )
