"""The readers and the default method on unmodified published files."""

import csv
import random
import shutil
from itertools import permutations

import pytest

from benchmarks.support.wn18rr import read_group
from taxograft import Decision, InputError, Taxonomy, apply, evaluate, load, read_queries
from taxograft.evaluation.metrics import compute_wu_palmer
from taxograft.taxonomy import normalize_label
from taxograft.taxonomy.splits import find_additions


def read_tsv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def test_load_matches_published_counts(shared_directory):
    # Loaded minus listed counts of (concepts, retired concepts, edges).
    expected_differences = {
        "maxo-old.obo": (0, 0, 101),  # Parents that only a logical definition implies.
        "cl-edit-old.owl": (0, 1, 777),  # The same, and a retired class outside the CL namespace.
        "edam.owl": (-1, 0, 0),  # owl:DeprecatedClass is not a concept.
        "uat-tree.json": (0, 97, 0),  # The file's separate list of deprecated concepts.
    }
    rows = read_tsv(shared_directory / "files/SOURCES.tsv")
    assert len(rows) >= 17
    for row in rows:
        taxonomy = load(shared_directory / "files" / row["file"])
        differences = (
            len(taxonomy) - int(row["terms"]),
            len(taxonomy.retired) - int(row["obsolete"]),
            taxonomy.edge_count - int(row["edges"]),
        )
        assert differences == expected_differences.get(row["file"], (0, 0, 0)), row["file"]


def test_unfamiliar_layouts_are_read_correctly(shared_directory):
    directory = shared_directory / "faults/reading"
    for row in read_tsv(directory / "expected.tsv"):
        if not row["label"]:
            with pytest.raises(InputError, match="no column has distinct names"):
                load(directory / row["file"])
            continue
        taxonomy = load(directory / row["file"])
        assert (len(taxonomy), taxonomy.edge_count) == (int(row["concepts"]), int(row["edges"]))
        parent_ids = taxonomy[taxonomy.named(row["label"])[0]].parents
        assert row["parent_label"] in [taxonomy[id].label for id in parent_ids], row["file"]


def test_regression_cases_load_with_expected_counts(shared_directory):
    for row in read_tsv(shared_directory / "cases/expected.tsv"):
        taxonomy = load(shared_directory / "cases" / row["file"])
        expected_counts = int(row["concepts"]), int(row["edges"])
        assert (len(taxonomy), taxonomy.edge_count) == expected_counts, row


@pytest.mark.parametrize(
    ("filename", "parent", "expected_id"),
    [
        ("edam.owl", "http://edamontology.org/topic_0003", "http://edamontology.org/topic_4010"),
        ("plant-trait.obo", "CHEBI:60004", "TO:1000076"),
        ("shopify-apparel.yml", "Clothing", "aa-1-25"),
        ("naics-2022.xlsx", "Manufacturing", "317"),
        ("iab-content-2.2.tsv", "Sensitive Topics", "1481"),
    ],
)
def test_new_id_matches_scheme_of_published_file(shared_directory, filename, parent, expected_id):
    revision = apply(shared_directory / "files" / filename, [Decision("something new", parent)])
    assert revision.ids == (expected_id,) and "\n-" not in revision.diff


@pytest.mark.parametrize("dataset", ["wn18rr-noun", "completion-mesh", "release-psi-ms", "dev-so"])
def test_benchmark_table_loads_losslessly(shared_directory, dataset):
    path = shared_directory / "benchmarks" / dataset / "taxonomy.tsv"
    records = [(c.id, c.label, c.definition, "|".join(c.parents)) for c in load(path).values()]
    assert records == [
        (row["id"], row["label"], " ".join(row["definition"].split()), row["parents"])
        for row in read_tsv(path)
    ]


@pytest.mark.parametrize("filename", ["psi-ms.obo", "maxo.obo", "uat.rdf"])
def test_additions_between_releases_match_benchmark_queries(shared_directory, filename):
    stem, extension = filename.split(".")
    old_taxonomy = load(shared_directory / "files" / f"{stem}-old.{extension}")
    new_taxonomy = load(shared_directory / "files" / f"{stem}-new.{extension}")
    rows = read_tsv(shared_directory / "releases" / stem / "test.tsv")
    queries = find_additions(old_taxonomy, new_taxonomy)
    parents_by_id = {query.term.id: set(query.parents) for query in queries}
    assert parents_by_id == {row["id"]: set(row["parents"].split("|")) for row in rows}


def test_load_reads_wordnet_database(wordnet_directory):
    taxonomy = load(wordnet_directory)
    assert len(taxonomy) == 82115 + 13767
    dog = taxonomy["dog.n.01"]
    assert set(dog.parents) == {"canine.n.02", "domestic_animal.n.01"}
    assert dog.synonyms == ("domestic dog", "Canis familiaris")
    assert dog.definition.endswith("occurs in many breeds")
    assert taxonomy["paris.n.01"].parents == ("national_capital.n.01",)
    assert taxonomy["whisper.v.01"].parents == ("talk.v.02",)


def test_load_rejects_directory_without_wordnet(tmp_path):
    with pytest.raises(InputError, match="not a WordNet database"):
        load(tmp_path)


@pytest.mark.parametrize(("dataset", "min_hits_at_1"), [("dev-uat", 40), ("dev-trait", 70)])
def test_default_method_exceeds_baselines_on_real_additions(
    shared_directory, encoder, dataset, min_hits_at_1
):
    taxonomy = load(shared_directory / "benchmarks" / dataset / "taxonomy.tsv")
    queries = read_queries(shared_directory / "benchmarks" / dataset / "valid.tsv", taxonomy)
    result = evaluate(taxonomy, test=queries, encoder=encoder)
    assert result.scores.h1 >= min_hits_at_1
    assert result.scores.h1 > 10 + max(baseline.h1 for baseline in result.baselines.values())


def test_pretraining_corpus_excludes_test_queries(shared_directory):
    from training.datasets.sources import load_sources

    test_paths = [
        *shared_directory.glob("benchmarks/*/test.tsv"),
        *shared_directory.glob("releases/*/test.tsv"),
    ]
    rows = [row for path in test_paths for row in read_tsv(path)]
    query_ids = {row["id"] for row in rows if not row["id"].isdigit()}
    query_labels = {normalize_label(row["label"]) for row in rows}
    sources = load_sources(shared_directory)
    taxonomies = [s.real_release.new if s.real_release else s.taxonomy for s in sources]
    assert len(rows) > 6000 and sum(map(len, taxonomies)) > 100_000
    for taxonomy in taxonomies:
        assert query_ids.isdisjoint(taxonomy)
        assert query_labels.isdisjoint(normalize_label(c.label) for c in taxonomy.values())


def test_wu_palmer_matches_nltk(wordnet_directory, tmp_path, monkeypatch):
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    # NLTK requires `lexnames`, which Debian omits, and a mapping to a newer WordNet version.
    for pattern in ("data.*", "index.*", "*.exc"):
        for path in wordnet_directory.glob(pattern):
            shutil.copy(path, tmp_path)
    (tmp_path / "lexnames").write_text("".join(f"{i:02} file{i} 0\n" for i in range(45)))
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    monkeypatch.setattr(WordNetCorpusReader, "map_wn", lambda *_, **__: None)
    with pytest.warns(UserWarning, match="multilingual"):
        nltk_reader = WordNetCorpusReader(str(tmp_path), None)
    wordnet, rng = load(wordnet_directory), random.Random(0)
    for part_of_speech in ("n", "v"):
        taxonomy = Taxonomy(c for c in wordnet.values() if c.id.split(".")[-2] == part_of_speech)
        for concept_id in rng.sample(list(taxonomy), 150):
            ancestor_id = rng.choice(list(taxonomy.ancestors(concept_id)))
            nearby_id = rng.choice(taxonomy.children(ancestor_id) or [ancestor_id])
            random_id = rng.choice(taxonomy.sorted_concepts).id
            for pair in permutations({concept_id, random_id, nearby_id, ancestor_id}, 2):
                first_synset, second_synset = map(nltk_reader.synset, pair)
                expected = first_synset.wup_similarity(second_synset)
                assert compute_wu_palmer(taxonomy, *pair) == pytest.approx(expected), pair


@pytest.mark.parametrize(
    ("group", "row_counts", "path_count"),
    [
        ("noun", (27946, 647, 676), 34687),
        ("instance", (2921, 76, 79), 4820),
        ("verb", (6849, 187, 206), 6885),
    ],
)
def test_wn18rr_hp_matches_published_counts_without_query_leakage(
    shared_directory, wordnet_directory, group, row_counts, path_count
):
    dataset_directory = shared_directory / "benchmarks" / "WN18RR-hp"
    split = read_group(dataset_directory, group, load(wordnet_directory))
    training_taxonomy = split.wordnet.extract_subgraph(split.edges)
    assert (len(split.edges), len(split.valid), len(split.test)) == row_counts
    paths = [path for edge in split.edges for path in training_taxonomy.paths(edge.parent)]
    assert len(paths) == path_count
    query_ids = (query.term.id for query in [*split.valid, *split.test])
    assert training_taxonomy.keys().isdisjoint(query_ids)
