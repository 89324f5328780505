"""An ontology's local imports are part of its taxonomy, and are never edited."""

import pickle

import pytest

from taxograft import Decision, DecisionError, InputError, apply, load

OBO = "http://purl.obolibrary.org/obo/"
OWL = "http://www.w3.org/2002/07/owl#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
IMPORT_IRI = "http://example.org/tool/part.owl"
URI_ENTRY = f'<uri name="{IMPORT_IRI}" uri="part.owl"/>'


def build_ontology(syntax, number, label, import_iri="http://example.org/absent.owl"):
    iri = f"{OBO}TOOL_{number:07}"
    return {
        "obo": f"format-version: 1.2\nimport: {import_iri}\n\n"
        f"[Term]\nid: TOOL:{number:07}\nname: {label}\n",
        "functional": f"Prefix(:=<{OBO}>)\nOntology(<urn:x:{number}>\nImport(<{import_iri}>)\n"
        f"Declaration(Class(:TOOL_{number:07}))\n"
        f'AnnotationAssertion(rdfs:label :TOOL_{number:07} "{label}")\n)\n',
        "turtle": f"@prefix owl: <{OWL}> .\n<urn:x:{number}> owl:imports <{import_iri}> .\n"
        f'<{iri}> a owl:Class ; <{RDFS}label> "{label}" .\n',
        "rdfxml": f'<rdf:RDF xmlns:rdf="{RDF}" xmlns:owl="{OWL}" xmlns:rdfs="{RDFS}">\n'
        f'<owl:Ontology rdf:about="urn:x:{number}"><owl:imports rdf:resource="{import_iri}"/>'
        f'</owl:Ontology>\n<owl:Class rdf:about="{iri}"><rdfs:label>{label}</rdfs:label>'
        "</owl:Class>\n</rdf:RDF>\n",
        "owlxml": f'<Ontology xmlns="{OWL}" ontologyIRI="urn:x:{number}">\n'
        f'<Import>{import_iri}</Import>\n<Declaration><Class IRI="{iri}"/></Declaration>\n'
        f'<AnnotationAssertion><AnnotationProperty IRI="{RDFS}label"/><IRI>{iri}</IRI>'
        f"<Literal>{label}</Literal></AnnotationAssertion>\n</Ontology>\n",
        "manchester": f"Prefix: obo: <{OBO}>\nOntology: <urn:x:{number}>\n"
        f'Import: <{import_iri}>\nClass: obo:TOOL_{number:07} Annotations: rdfs:label "{label}"',
    }[syntax]


def write_catalog(write_file, entries, name="catalog-v001.xml"):
    write_file(
        name, f'<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog">{entries}</catalog>'
    )


def allocate_id_number(path, **options):
    """Add one concept, and return the numeric part of its allocated id."""
    [id] = apply(path, [Decision("saw", "tool")], **options).ids
    return int(id[-7:])


SYNTAXES = ["obo", "functional", "turtle", "rdfxml", "owlxml", "manchester"]


@pytest.mark.parametrize("main_syntax", SYNTAXES)
@pytest.mark.parametrize("import_syntax", SYNTAXES)
def test_ids_of_transitive_imports_are_skipped(write_file, main_syntax, import_syntax):
    path = write_file("tool.owl", build_ontology(main_syntax, 1, "tool", IMPORT_IRI))
    write_file("part.owl", build_ontology(import_syntax, 2, "axe", "urn:x:deep"))
    write_file("deep.owl", build_ontology("turtle", 3, "awl", IMPORT_IRI))  # An import cycle.
    write_file("unused.owl", build_ontology("turtle", 4, "adze"))
    entries = '<uri name="urn:x:deep" uri="deep.owl"/><uri name="urn:x:4" uri="unused.owl"/>'
    write_catalog(write_file, URI_ENTRY + entries)
    assert allocate_id_number(path) == allocate_id_number(path, id_range="2-9") == 4
    origins = {concept.label: concept.imported_from for concept in load(path).values()}
    assert origins == {"tool": "", "axe": "part.owl", "awl": "deep.owl"}
    revision = apply(path, [Decision("hatchet", "axe")])
    assert revision.taxonomy.get_label_path(revision.added[0]) == ("axe", "hatchet")
    assert list(revision.files) == [path]


@pytest.mark.parametrize(
    "entries",
    [
        f'<group xml:base="my%20parts/">{URI_ENTRY}</group>',
        f'<uri name="{IMPORT_IRI}" uri="my parts\\part.owl"/>',
        '<rewriteURI uriStartString="http://example.org/tool/" rewritePrefix="my%20parts/"/>',
        '<nextCatalog catalog="catalog-v001.xml"/><nextCatalog catalog="my parts/next.xml"/>',
    ],
)
def test_catalog_entries_resolve_to_local_files(write_file, tmp_path, entries):
    (tmp_path / "my parts").mkdir()
    write_file("my parts/part.owl", build_ontology("functional", 2, "axe"))
    write_catalog(write_file, URI_ENTRY, "my parts/next.xml")
    write_catalog(write_file, entries)
    path = write_file("tool.obo", build_ontology("obo", 1, "tool", IMPORT_IRI))
    assert allocate_id_number(path) == 3


def test_relative_import_resolves_without_catalog(write_file):
    write_file("part.obo", build_ontology("obo", 2, "axe"))
    path = write_file("tool.obo", build_ontology("obo", 1, "tool", "part.obo"))
    assert allocate_id_number(path) == 3


@pytest.mark.parametrize("import_syntax", ["obo", "functional"])
def test_provided_id_of_different_imported_concept_is_rejected(write_file, import_syntax):
    path = write_file("tool.obo", build_ontology("obo", 1, "tool", IMPORT_IRI))
    write_file("part.owl", build_ontology(import_syntax, 2, "axe"))
    write_catalog(write_file, URI_ENTRY)
    with pytest.raises(
        DecisionError, match=r"clashes with that of 'axe' in the imported part\.owl"
    ):
        apply(path, [Decision("saw", "tool", id="TOOL:0000002")])


def test_malformed_import_raises_input_error(write_file):
    write_file("part.owl", "@prefix x: <urn:x:> .\nx:a x:b\n")
    write_catalog(write_file, URI_ENTRY)
    with pytest.raises(InputError, match=r"part\.owl"):
        allocate_id_number(write_file("tool.obo", build_ontology("obo", 1, "tool", IMPORT_IRI)))


@pytest.mark.parametrize(
    ("content", "expected_number"),
    [
        (f'{{"graphs": [{{"nodes": [{{"id": "{OBO}TOOL_0000002", "lbl": "axe"}}]}}]}}', 3),
        (f"Prefix: : <{OBO}>\nOntology: <urn:x:2>\nClass: TOOL_0000002\n", 3),
        ("", 2),
    ],
    ids=["obo_graphs", "manchester_simple_name", "empty_placeholder"],
)
def test_obo_graphs_manchester_and_empty_imports_are_read(write_file, content, expected_number):
    write_file("part.owl", content)
    path = write_file("t.obo", build_ontology("obo", 1, "tool", "part.owl"))
    assert allocate_id_number(path) == expected_number


EDIT_FILE = f"""format-version: 1.2
import: {IMPORT_IRI}
import: http://example.org/absent.owl
ontology: tool

[Term]
id: TOOL:0000001
name: tool
is_a: THING:0000002 ! artifact

[Term]
id: TOOL:0000002
name: saw
is_a: TOOL:0000001 ! tool
relationship: part_of TOOL:0000001

[Term]
id: THING:0000003 ! old name
"""
MODULE = f"""Prefix(:=<{OBO}>)
Ontology(<{IMPORT_IRI}>
Declaration(Class(:THING_0000003))
Declaration(AnnotationProperty(:TOOL_0000009))
AnnotationAssertion(rdfs:label :THING_0000001 "thing")
AnnotationAssertion(rdfs:label :THING_0000002 "artifact")
AnnotationAssertion(rdfs:label :THING_0000003 "weapon")
SubClassOf(:THING_0000002 :THING_0000001)
SubClassOf(:THING_0000003 :THING_0000002)
SubClassOf(:TOOL_0000002 :THING_0000003)
SubClassOf(:UNNAMED_0000001 :THING_0000001)
AnnotationAssertion(:IAO_0000115 :TOOL_0000002 "A toothed blade.")
)"""


@pytest.fixture
def project_path(write_file):
    write_file("part.owl", MODULE)
    write_catalog(write_file, URI_ENTRY)
    return write_file("tool-edit.obo", EDIT_FILE)


def test_statements_of_all_files_are_merged(project_path):
    taxonomy = load(project_path)
    assert {c.label: (c.parents, c.imported_from) for c in taxonomy.values()} == {
        "thing": ((), "part.owl"),
        "artifact": (("THING:0000001",), "part.owl"),
        "weapon": (("THING:0000002",), "part.owl"),
        "tool": (("THING:0000002",), ""),
        "saw": (("TOOL:0000001", "THING:0000003"), ""),
    }
    assert taxonomy["TOOL:0000002"].definition == "A toothed blade."
    assert taxonomy["THING:0000003"].synonyms == () and taxonomy.counts()["imported"] == 3


def test_missing_import_is_named(project_path, caplog):
    problems = [(problem.kind, problem.id) for problem in load(project_path).problems]
    assert problems == [("missing_import", "http://example.org/absent.owl")]
    with pytest.raises(DecisionError, match=r"not on disk, such as http://example\.org/absent"):
        apply(project_path, [Decision("club", "stick")])


def test_import_may_lack_selected_relation(project_path):
    taxonomy = load(project_path, relation="part_of")
    assert [edge[:2] for edge in taxonomy.list_edges()] == [("TOOL:0000002", "TOOL:0000001")]
    assert len(taxonomy) == 5


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (Decision("arm", "weapon", "synonym"), "imported from part.owl"),
        (Decision("weapon", "tool", "move"), "imported from part.owl"),
        (Decision("weapon", "tool", id="THING:0000003"), "imported from part.owl"),
        (Decision("weapon", "tool"), "has this label, and is imported"),
        (Decision("saw", "tool", "move", old_parents=("weapon",)), "stated in the imported"),
        (Decision("awl", "tool", id="TOOL:0000009"), "in use in the imported part.owl"),
    ],
)
def test_edit_of_imported_statement_is_rejected(project_path, decision, message):
    with pytest.raises(DecisionError, match=message):
        apply(project_path, [decision])


def test_child_of_imported_concept_gets_own_prefix(project_path):
    revision = apply(project_path, [Decision("club", "weapon"), Decision("weapon", "artifact")])
    assert revision.ids == ("TOOL:0000003", "THING:0000003")
    assert "+is_a: THING:0000003 ! weapon\n" in revision.diff


def test_outdated_copy_in_import_does_not_block_move(project_path, write_file):
    copy = 'AnnotationAssertion(rdfs:label :TOOL_0000002 "old saw")'
    write_file("part.owl", MODULE[:-1] + copy + ")")
    taxonomy = apply(project_path, [Decision("saw", "thing", "move")]).taxonomy
    assert taxonomy.get_label_path("TOOL:0000002") == ("thing", "saw")


def test_save_rejects_import_that_changed_after_ids_were_allocated(project_path, write_file):
    revision = apply(project_path, [Decision("awl", "tool")])
    write_file("part.owl", MODULE.replace("UNNAMED_0000001", "TOOL_0000003"))
    with pytest.raises(InputError, match="imports has changed"):
        revision.save(project_path)


def test_earlier_reader_versions_ignore_imports(project_path):
    taxonomy = pickle.loads(pickle.dumps(load(project_path)))
    project_path.with_name("part.owl").unlink()
    assert taxonomy.get_reading(1).fingerprint == load(project_path).fingerprint


def test_thesaurus_ignores_classes_of_imported_schema(write_file):
    write_file("part.owl", build_ontology("turtle", 2, "Concept"))
    thesaurus = f"""@prefix s: <http://www.w3.org/2004/02/skos/core#> .
    <urn:x:t> <{OWL}imports> <part.owl> . <urn:x:1> a s:Concept ; s:prefLabel "tool" ."""
    assert list(load(write_file("t.ttl", thesaurus))) == ["urn:x:1"]


def test_file_of_imports_alone_is_read_but_not_edited(write_file):
    write_file("part.owl", MODULE)
    path = write_file("all.ofn", "Ontology(<urn:x:all> Import(<part.owl>))")
    assert len(load(path)) == 3
    with pytest.raises(DecisionError, match="every concept is imported"):
        apply(path, [Decision("club", "weapon")])


def test_component_without_labels_adds_only_classes_that_it_defines(project_path, write_file):
    axioms = "Declaration(Class(:X_0000001)) Declaration(Class(:Person)) SubClassOf(:HandAxe :Axe)"
    write_file("part.owl", f"Prefix(:=<{OBO}>) Ontology({axioms})")
    imported_labels = [c.label for c in load(project_path).values() if c.imported_from]
    assert imported_labels == ["Hand Axe", "Axe"]


def test_parent_that_import_module_lacks_is_accepted_by_prefix(project_path):
    revision = apply(project_path, [Decision("club", "THING:0000077")])
    assert revision.diff.endswith("+name: club\n+is_a: THING:0000077\n")
    with pytest.raises(DecisionError, match="unknown"):
        apply(project_path, [Decision("club", "TOOL:0000077")])


def test_output_cannot_replace_import(project_path):
    with pytest.raises(InputError, match="one of the inputs"):
        apply(project_path, []).save(project_path.with_name("part.owl"), "table")


@pytest.mark.parametrize("content", ["", "<catalog><uri"])
def test_broken_catalog_prevents_only_new_ids(project_path, write_file, content):
    write_file("catalog-v001.xml", content)
    assert "unreadable_import" in {problem.kind for problem in load(project_path).problems}
    with pytest.raises(InputError, match=r"catalog-v001\.xml"):
        apply(project_path, [Decision("awl", "tool")])
