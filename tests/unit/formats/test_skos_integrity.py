"""Edits preserve the integrity conditions of the SKOS Reference, verified with rdflib."""

import random

import pytest
import rdflib
from rdflib import RDF, SKOS, Literal, Namespace
from rdflib.compare import isomorphic

from taxograft import Decision, DecisionError, apply

CONCEPT_IRIS = Namespace("http://example.org/c")
SKOS_XL = Namespace("http://www.w3.org/2008/05/skos-xl#")
PREFIXES = f"""PREFIX skos: <{SKOS}> PREFIX xl: <{SKOS_XL}> PREFIX : <http://example.org/>
PREFIX rdfs: <{rdflib.RDFS}> PREFIX owl: <{rdflib.OWL}>
"""
TREES_TURTLE = f"""{PREFIXES}
:c1 a skos:Concept ; skos:prefLabel "tree"@en .
:c2 a skos:Concept ; skos:prefLabel "conifer"@en ; skos:broader :c1 .
:c3 a skos:Concept ; skos:prefLabel "pine"@en ; skos:broader :c2 .
:c4 a skos:Concept ; skos:prefLabel "timber"@en .
:c5 a skos:Concept ; skos:prefLabel "softwood"@en ; skos:broader :c4 .
"""
SYNTAXES = ["turtle", "nt", "xml", "pretty-xml", "json-ld", "compact json-ld"]
parametrize_syntax = pytest.mark.parametrize("syntax", SYNTAXES)


def parse_turtle(text):
    return rdflib.Graph().parse(data=text, format="turtle")


@pytest.fixture
def apply_to_graph(write_file):
    def apply_to_graph(graph, syntax, *decisions):
        rdflib_format = syntax.removeprefix("compact ")
        context = {"@vocab": str(SKOS), "e": "http://example.org/"}
        options = {"context": context} if syntax.startswith("compact") else {}
        path = write_file("t.rdf", graph.serialize(format=rdflib_format, **options))
        content = apply(path, decisions).content
        return rdflib.Graph().parse(data=content, format=rdflib_format.removeprefix("pretty-"))

    return apply_to_graph


@parametrize_syntax
@pytest.mark.parametrize(
    ("original", "expected"),
    [
        (
            ':c3 skos:hiddenLabel "de\\"al"@en, "de\\"al"@fr, "pyne"@en .',
            ':c3 skos:altLabel "de\\"al"@en ; skos:hiddenLabel "de\\"al"@fr, "pyne"@en .',
        ),
        (
            ':c3 xl:hiddenLabel [ a xl:Label ; xl:literalForm "de\\"al"@en ] .',
            ':c3 skos:altLabel "de\\"al"@en .',
        ),
        (
            ':c3 xl:hiddenLabel :l . :l xl:literalForm "de\\"al"@en ; skos:note "Old." .',
            ':c3 xl:altLabel :l ; skos:altLabel "de\\"al"@en .'
            ':l xl:literalForm "de\\"al"@en ; skos:note "Old." .',
        ),
    ],
    ids=["literal", "blank node", "resource"],
)
def test_synonym_equal_to_hidden_label_converts_to_alt_label(
    apply_to_graph, syntax, original, expected
):
    graph = apply_to_graph(
        parse_turtle(TREES_TURTLE + original), syntax, Decision('de"al', "pine", "synonym")
    )
    assert isomorphic(graph, parse_turtle(TREES_TURTLE + expected))


def test_hidden_label_converts_to_alt_label_in_functional_syntax(write_file):
    text = f"""Prefix(skos:=<{SKOS}>) Prefix(:=<http://example.org/>) Ontology(
Declaration(Class(:c1))
AnnotationAssertion(skos:prefLabel :c1 "pine"@en)
AnnotationAssertion(skos:hiddenLabel :c1 "deal"@en)
)"""
    content = apply(write_file("t.ofn", text), [Decision("deal", "pine", "synonym")]).content
    assert b'skos:altLabel :c1 "deal"@en' in content and b"hiddenLabel" not in content


@pytest.mark.parametrize(
    "statements",
    [
        ':c3 xl:hiddenLabel [ xl:literalForm "deal"@en ; skos:note "Old." ] .',
        ':c3 skos:hiddenLabel "deal"@en . [] owl:annotatedSource :c3 ; skos:note "Old." ; '
        'owl:annotatedProperty skos:hiddenLabel ; owl:annotatedTarget "deal"@en .',
    ],
)
def test_synonym_equal_to_annotated_hidden_label_is_rejected(apply_to_graph, statements):
    with pytest.raises(DecisionError, match=r"row 1.*hiddenLabel of \S+c3 with annotations"):
        apply_to_graph(
            parse_turtle(TREES_TURTLE + statements), "nt", Decision("deal", "pine", "synonym")
        )


def test_pref_label_is_never_repeated_as_alt_label(apply_to_graph):
    decisions = Decision("pine", "pine", "synonym"), Decision("fir", "conifer", synonyms=("fir",))
    graph = apply_to_graph(parse_turtle(TREES_TURTLE), "turtle", *decisions)
    assert (None, SKOS.prefLabel, Literal("fir", "en")) in graph
    assert SKOS.altLabel not in set(graph.predicates())
    owl = f'{PREFIXES} :c1 a owl:Class ; rdfs:label "Pinus"@en ; skos:prefLabel "pine"@en .'
    with pytest.raises(DecisionError, match="'pine' is the prefLabel"):
        apply_to_graph(parse_turtle(owl), "turtle", Decision("pine", "Pinus", "synonym"))


def test_second_pref_label_in_same_language_is_rejected(apply_to_graph):
    graph = parse_turtle(TREES_TURTLE + ':c9 skos:prefLabel "yew"@en .')
    with pytest.raises(DecisionError, match="already has the prefLabel 'yew'"):
        apply_to_graph(graph, "turtle", Decision("fir", "conifer", id=str(CONCEPT_IRIS["9"])))


@pytest.mark.parametrize(
    "statements",
    [
        ":c3 skos:related :c4 .",
        ":c4 skos:related :c3 .",
        ":c4 skos:relatedMatch :c3 .",
        ":c3 :yields :c4 . :yields rdfs:subPropertyOf skos:related .",
    ],
)
@pytest.mark.parametrize(
    "decision",
    [
        Decision("pine", "timber", "move"),
        Decision("conifer", "softwood", "move"),
        Decision("tree", "softwood", id=str(CONCEPT_IRIS["1"])),
        Decision("timber", "pine", "move"),
    ],
    ids=["direct", "descendant", "additional parent", "inverse"],
)
def test_hierarchy_between_related_concepts_is_rejected(apply_to_graph, statements, decision):
    graph = parse_turtle(TREES_TURTLE + statements)
    with pytest.raises(DecisionError, match=r"row 2.*skos:related") as error:
        apply_to_graph(graph, "turtle", Decision("fir", "conifer"), decision)
    assert all(label in error.value.message for label in ("'pine'", "'timber'"))


def test_related_concepts_are_checked_after_all_moves(apply_to_graph):
    graph = parse_turtle(TREES_TURTLE + ":c3 skos:related :c4 . :c2 skos:related :c1 .")
    moves = Decision("conifer", "softwood", "move"), Decision("pine", "tree", "move")
    result = apply_to_graph(graph, "turtle", *moves)
    assert set(result - graph) == {
        (CONCEPT_IRIS["2"], SKOS.broader, CONCEPT_IRIS["5"]),
        (CONCEPT_IRIS["3"], SKOS.broader, CONCEPT_IRIS["1"]),
    }


def test_transitive_links_are_updated_only_where_already_present(apply_to_graph):
    graph = parse_turtle(TREES_TURTLE + ":c3 skos:broaderTransitive :c1, :c2 .")
    result = apply_to_graph(graph, "turtle", Decision("conifer", "softwood", "move"))
    expected = {(CONCEPT_IRIS["3"], CONCEPT_IRIS[n]) for n in "245"}
    assert set(result.subject_objects(SKOS.broaderTransitive)) == expected


def build_graph(parents, style):
    """Build a SKOS graph from parent numbers by concept number.

    `style` selects which broaderTransitive and narrowerTransitive links the graph contains.
    """
    graph = rdflib.Graph()
    for child, parent_numbers in parents.items():
        graph.add((CONCEPT_IRIS[str(child)], RDF.type, SKOS.Concept))
        graph.add((CONCEPT_IRIS[str(child)], SKOS.prefLabel, Literal(f"term {child}", "en")))
        for parent in parent_numbers:
            graph.add((CONCEPT_IRIS[str(child)], SKOS.broader, CONCEPT_IRIS[str(parent)]))
    direct_edges = set(graph.subject_objects(SKOS.broader))
    closure = set(graph.subject_objects(SKOS.broader * "+"))
    edges_by_style = {"direct": direct_edges, "indirect": closure - direct_edges}
    for child, ancestor in edges_by_style.get(style, closure):
        graph.add((child, SKOS.broaderTransitive, ancestor))
        if style != "upward":
            graph.add((ancestor, SKOS.narrowerTransitive, child))
    if style == "transitive only":
        graph.remove((None, SKOS.broader, None))
    return graph


@parametrize_syntax
@pytest.mark.parametrize("style", ["closure", "upward", "direct", "indirect", "transitive only"])
def test_updated_transitive_links_equal_recomputed_links(apply_to_graph, syntax, style):
    rng = random.Random(f"{syntax} {style}")
    parents = {1: [], 2: [], 3: [1], 4: [3]} | {
        number: [rng.randrange(1, number)] for number in range(5, 11)
    }
    graph, decisions = build_graph(parents, style), []
    for number in (11, 12):
        parents[number] = [rng.randrange(number - 4, number)]
        decisions.append(Decision(f"term {number}", f"term {parents[number][0]}"))
    for number in rng.sample(range(2, 11), 4):
        parent = rng.randrange(1, number)
        is_move = style == "transitive only" or rng.random() < 0.7
        parents[number] = [parent] if is_move else [parent, *parents[number]]
        action = "move" if is_move else "add"
        decisions.append(
            Decision(f"term {number}", f"term {parent}", action, id=f"{CONCEPT_IRIS}{number}")
        )
    assert set(apply_to_graph(graph, syntax, *decisions)) == set(build_graph(parents, style))


def test_top_concept_link_uses_scheme_of_moved_concept(apply_to_graph):
    schemes = """:c1 skos:topConceptOf :plants . :c4 skos:topConceptOf :goods .
        :c2 skos:inScheme :plants . :c3 skos:inScheme :plants . :c5 skos:inScheme :goods ."""
    moves = Decision("softwood", (), "move"), Decision("timber", "softwood", "move")
    graph = apply_to_graph(parse_turtle(TREES_TURTLE + schemes), "turtle", *moves)
    namespace = Namespace("http://example.org/")
    expected = {(CONCEPT_IRIS["1"], namespace.plants), (CONCEPT_IRIS["5"], namespace.goods)}
    assert set(graph.subject_objects(SKOS.topConceptOf)) == expected


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        (
            "skos:broader :c2 ; # old\n  # a; b\n  skos:note 'x' .",
            "# a; b\n  skos:note 'x' .",
        ),
        ("skos:note 'x' ; # a; b\n  skos:broader :c2 .", "skos:note 'x' # a; b\n   ."),
    ],
)
def test_removal_keeps_comments_of_other_statements(write_file, original, expected):
    text = f"{TREES_TURTLE}:c6 a skos:Concept ; skos:prefLabel 'fir'@en ;\n  "
    content = apply(write_file("t.ttl", text + original), [Decision("fir", (), "move")]).content
    assert content.decode() == text + expected
    assert len(parse_turtle(content)) == len(parse_turtle(text + original)) - 1
