"""The pretraining taxonomies, from which the queries of all benchmark sets are removed."""

from dataclasses import replace

from benchmarks.support.datasets import read_concepts
from taxograft import Taxonomy, load
from taxograft.taxonomy import normalize_label

# The release-* and expansion-* sets are excluded, though dev-uat and WordNet overlap some of them.
SET_NAMES = [
    *("dev-pato", "dev-so", "dev-trait", "dev-uat"),
    *("wn18rr-noun", "wn18rr-instance", "wn18rr-verb", "completion-mesh"),
]
FILE_NAMES = ["cl-edit-old.owl", "edam.owl", "iab-content-2.2.tsv", "shopify-categories.txt"]

MIN_BRANCH_SIZE, MAX_BRANCH_SIZE = 8, 300


def list_corpus_paths(data_directory):
    """Return the path of each pretraining taxonomy, by name."""
    paths = {name: data_directory / "benchmarks" / name / "taxonomy.tsv" for name in SET_NAMES}
    paths |= {name: data_directory / "files" / name for name in FILE_NAMES}
    corpus_paths = sorted(data_directory.glob("corpus/*.tsv.gz"))
    return paths | {path.name.removesuffix(".tsv.gz"): path for path in corpus_paths}


def load_corpus(data_directory, names=None):
    """Yield `(name, (taxonomy, intact_ids))`, without any test or validation query of any set.

    `intact_ids` are the concepts whose parents are unchanged by that removal.
    """
    is_query = build_query_filter(data_directory, ("test", "valid"))
    paths = list_corpus_paths(data_directory)
    for name in names or paths:
        path = paths[name]
        taxonomy = Taxonomy(read_concepts(path)) if path.suffix == ".gz" else load(path)
        yield name, remove_concepts(taxonomy, {c.id for c in taxonomy.values() if is_query(c)})


def build_query_filter(data_directory, splits):
    """Return a predicate: whether a concept has the id or the label of a query in `splits`."""
    queries = [
        concept
        for directory in ("benchmarks", "releases")
        for split in splits
        for path in data_directory.glob(f"{directory}/*/{split}.tsv")
        for concept in read_concepts(path)
    ]
    # Some sets number their rows, and such an id says nothing about another taxonomy's concept.
    query_ids = {query.id for query in queries if not query.id.isdigit()}
    query_labels = {_normalize_to_alphanumeric(query.label) for query in queries}
    return lambda c: c.id in query_ids or _normalize_to_alphanumeric(c.label) in query_labels


def _normalize_to_alphanumeric(label):
    """Make the sets' spellings of a label equal, such as "nosh-up", "nosh up" and "nosh_up"."""
    return "".join(filter(str.isalnum, normalize_label(label)))


def remove_concepts(taxonomy, removed_ids):
    """Remove `removed_ids`, and attach their children to the nearest remaining ancestors.

    Return the new taxonomy, and the ids of the concepts whose parents are unchanged.
    """

    def resolve_parents(id):
        return [
            ancestor_id
            for parent_id in taxonomy[id].parents
            for ancestor_id in (
                resolve_parents(parent_id) if parent_id in removed_ids else [parent_id]
            )
        ]

    remaining = [c for c in taxonomy.values() if c.id not in removed_ids]
    intact_ids = {c.id for c in remaining if removed_ids.isdisjoint(c.parents)}
    return Taxonomy(replace(c, parents=tuple(resolve_parents(c.id))) for c in remaining), intact_ids


def sample_part(taxonomy, max_size, rng):
    """Return at most about `max_size` concepts: whole branches, and their ancestors."""
    if len(taxonomy) <= max_size:
        return taxonomy
    kept_ids = set()
    for index in rng.permutation(len(taxonomy)):
        id, branch_ids = taxonomy.sorted_concepts[index].id, set()
        for ancestor_id in reversed(taxonomy.path(id)):
            descendant_ids = taxonomy.descendants([ancestor_id])
            if len(descendant_ids) > max_size // 3:
                break
            branch_ids = descendant_ids
        for member_id in branch_ids - kept_ids:
            kept_ids.update([member_id, *taxonomy.ancestors(member_id)])
        if len(kept_ids) >= 0.9 * max_size:
            break
    return Taxonomy(taxonomy[id] for id in sorted(kept_ids))


def sample_branches(taxonomy, count, rng, min_size=MIN_BRANCH_SIZE):
    """Return up to `count` branches, which simulate small taxonomies. Half lack their root."""
    internal_ids = [c.id for c in taxonomy.sorted_concepts if taxonomy.children(c.id)]
    branches = []
    for root_id in rng.permutation(internal_ids).tolist():
        if len(branches) == count:
            break
        branch_ids = taxonomy.descendants([root_id])
        if min_size <= len(branch_ids) <= MAX_BRANCH_SIZE:
            kept_ids = branch_ids - {root_id} if len(branches) % 2 else branch_ids
            branches.append(Taxonomy(taxonomy[id] for id in sorted(kept_ids)))
    return branches


def corrupt_definitions(taxonomy, source_taxonomy, rng):
    """Simulate scraped data: no synonyms, and some wrong, missing or truncated definitions.

    The wrong definitions are sampled from `source_taxonomy`.
    """

    def sample_definition(concept):
        wrong = source_taxonomy.sorted_concepts[rng.integers(len(source_taxonomy))].definition
        truncated = concept.definition.split(" ", 5)[-1]
        variants = [wrong, "", truncated, concept.definition]
        return variants[rng.choice(4, p=[0.15, 0.1, 0.2, 0.55])]

    return Taxonomy(
        replace(c, synonyms=(), definition=sample_definition(c)) for c in taxonomy.sorted_concepts
    )
