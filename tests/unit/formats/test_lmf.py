"""Edited WN-LMF files conform to the format's DTDs and documentation."""

import re
from xml.etree import ElementTree

import pytest
import wn.lmf
import wn.validate

from taxograft import Decision, DecisionError, apply

LONG_DEFINITION = "a settlement with a harbour"
DOCTYPE_TEMPLATE = (
    '<!DOCTYPE LexicalResource SYSTEM "http://globalwordnet.github.io/schemas/WN-LMF-{}.dtd">'
)
LABELS = {1: "place", 2: "city", 3: "capital", 4: "Ruritown"}
RELATIONS = [
    (2, "hypernym", 1),
    (1, "hyponym", 2),
    (3, "hypernym", 1),
    (1, "hyponym", 3),
    (4, "instance_hypernym", 2),
    (2, "instance_hyponym", 4),
]


def build_lmf(version="1.1", language="en", relations=RELATIONS, sense_id_template="Geo-{}-n-1"):
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        DOCTYPE_TEMPLATE.format(version),
        "<LexicalResource>",
        f'<Lexicon id="Geo" label="Geo" language="{language}" email="a@example.org" license="CC0"'
        ' version="1">',
    ]
    for number, label in LABELS.items():
        lines += [
            f'<LexicalEntry id="Geo-{label}-n"><Lemma writtenForm="{label}" partOfSpeech="n"/>'
            f'<Sense id="{sense_id_template.format(label)}" synset="Geo-{number}-n"/>'
            "</LexicalEntry>"
        ]
    for number in LABELS:
        lines += [
            f'<Synset id="Geo-{number}-n" ili="" partOfSpeech="n">',
            *(
                f'  <SynsetRelation relType="{relation_type}" target="Geo-{target}-n"/>'
                for source, relation_type, target in relations
                if source == number
            ),
            "</Synset>",
        ]
    return "\n".join([*lines, "</Lexicon>", "</LexicalResource>", ""])


@pytest.fixture
def apply_to_lmf(write_file):
    def apply_to_lmf(text, *decisions):
        return apply(write_file("geo.xml", text), decisions).content

    return apply_to_lmf


@pytest.fixture
def load_valid_lexicon(write_file):
    def load_valid_lexicon(content):
        [lexicon] = wn.lmf.load(write_file("revised.xml", content), None)["lexicons"]
        # W307 (repeated definition) is allowed, because definitions are user input.
        report = wn.validate.validate(lexicon, progress_handler=None)
        assert [code for code in report if report[code]["items"] and code != "W307"] == []
        return lexicon

    return load_valid_lexicon


def parse_relations(content):
    """Return the set of (source synset number, relation type, target synset number)."""
    return {
        (int(synset.get("id")[4:-2]), relation.get("relType"), int(relation.get("target")[4:-2]))
        for synset in ElementTree.fromstring(content).iter("Synset")
        for relation in synset.iter("SynsetRelation")
    }


@pytest.mark.parametrize("sense_id_template", ["Geo-{}-n-1", "Geo-{}__1.15.00.."])
def test_generated_ids_are_xml_names(apply_to_lmf, load_valid_lexicon, sense_id_template):
    labels = ["km²", "½ mile", "1ª zona", "µ-town", "a:b & c", "❶", "x×y", "Ⴀ", "🏙", "İzmir"]
    decisions = [Decision(label, "city") for label in labels]
    content = apply_to_lmf(
        build_lmf(sense_id_template=sense_id_template),
        *decisions,
        Decision("m³", "city", "synonym"),
    )
    entries = load_valid_lexicon(content)["entries"]
    assert {entry["lemma"]["writtenForm"] for entry in entries} >= {*labels, "m³"}
    for id in re.findall(r' id="([^"]*)"', content.decode()):
        assert id.startswith("Geo") and ElementTree.fromstring(f"<{id}/>").tag == id


@pytest.mark.parametrize(
    ("provided_id", "expected_id"),
    [("Geo-km²-n", "Geo-5-n"), ("Geo-a:b", "Geo-5-n"), ("Geo-é·1", "Geo-é·1")],
)
def test_provided_id_is_used_only_if_valid_xml_name(write_file, provided_id, expected_id):
    revision = apply(write_file("geo.xml", build_lmf()), [Decision("port", "city", id=provided_id)])
    assert revision.taxonomy[expected_id].label == "port"


@pytest.mark.parametrize(
    ("prefix", "expected_ids"),
    [("Geo-", ("Geo-7-hills", "Geo-zone--2776-")), ("", ("_7-hills", "zone--2776-"))],
)
def test_synset_id_derived_from_label_is_xml_name(write_file, prefix, expected_ids):
    text = re.sub(
        r'"Geo-(\d)-n"', lambda match: f'"{prefix}{LABELS[int(match[1])].lower()}"', build_lmf()
    )
    decisions = [Decision("7 hills", "city"), Decision("zone ❶", "city")]
    revision = apply(write_file("geo.xml", text), decisions)
    assert revision.added == expected_ids and all(id in revision.taxonomy for id in expected_ids)


def test_synset_and_entry_ids_never_collide(apply_to_lmf, load_valid_lexicon):
    lexicon = load_valid_lexicon(
        apply_to_lmf(build_lmf(), Decision("port", "city", id="Geo-port-n"))
    )
    assert lexicon["synsets"][-1]["id"] == "Geo-port-n" != lexicon["entries"][-1]["id"]
    with pytest.raises(DecisionError, match="Geo-port-n is not an unused XML name"):
        apply_to_lmf(
            build_lmf(), Decision("port", "city"), Decision("quay", "port", id="Geo-port-n")
        )


@pytest.mark.parametrize(
    ("version", "namespace"),
    [
        ("1.0", "http://purl.org/dc/elements/1.1/"),
        ("1.1", "https://globalwordnet.github.io/schemas/dc/"),
        ("1.4", "https://globalwordnet.github.io/schemas/dc/"),
    ],
)
def test_dc_namespace_is_declared_once_on_root_element(
    apply_to_lmf, load_valid_lexicon, version, namespace
):
    content = apply_to_lmf(
        build_lmf(version),
        Decision("port", "city", contributor="Ann"),
        Decision("spa", "city", contributor="Ann"),
        Decision("free port", "port", references=("ISBN:1",)),
    )
    assert f'<LexicalResource xmlns:dc="{namespace}">'.encode() in content
    assert content.count(b"xmlns:dc") == 1
    assert load_valid_lexicon(content)["synsets"][-1]["meta"] == {"source": "ISBN:1"}
    assert b"xmlns:dc" not in apply_to_lmf(build_lmf(version), Decision("port", "city"))


@pytest.mark.parametrize(
    ("definition", "language", "expected_ili"),
    [
        (LONG_DEFINITION, "en-GB", "in"),
        ("x" * 20, "en", "in"),
        ("a big bay to use", "en", "in"),
        ("x" * 19, "en", ""),
        ("", "en", ""),
        ("en stad som har en egen hamn", "sv", ""),
    ],
)
def test_ili_is_proposed_only_with_valid_ili_definition(
    apply_to_lmf, load_valid_lexicon, definition, language, expected_ili
):
    content = apply_to_lmf(
        build_lmf(language=language), Decision("port", "city", definition=definition)
    )
    assert load_valid_lexicon(content)["synsets"][-1]["ili"] == expected_ili
    synset_element = ElementTree.fromstring(content).findall("*/Synset")[-1]
    assert [(child.tag, child.text) for child in synset_element] == [
        *[("Definition", definition)] * bool(definition),
        *[("ILIDefinition", definition)] * bool(expected_ili),
        ("SynsetRelation", None),
    ]


def test_duplicate_ili_definition_is_proposed_once(apply_to_lmf, load_valid_lexicon):
    pairs = [("port", "city"), ("haven", "city"), ("free port", "port")]
    content = apply_to_lmf(
        build_lmf(), *(Decision(*pair, definition=LONG_DEFINITION) for pair in pairs)
    )
    new_synsets = load_valid_lexicon(content)["synsets"][4:]
    assert [synset["ili"] for synset in new_synsets] == ["in", "", ""]


@pytest.mark.parametrize(
    ("omitted_types", "expected_types"),
    [
        ((), ("instance_hypernym", "instance_hyponym")),
        (("hyponym", "instance_hyponym"), ("instance_hypernym",)),
        (("hypernym", "instance_hypernym"), ("instance_hypernym", "instance_hyponym")),
    ],
)
def test_move_preserves_instance_relation_types(apply_to_lmf, omitted_types, expected_types):
    relations = [relation for relation in RELATIONS if relation[1] not in omitted_types]
    content = apply_to_lmf(build_lmf(relations=relations), Decision("Ruritown", "capital", "move"))
    new_relations = [(4, "instance_hypernym", 3), (3, "instance_hyponym", 4)]
    assert parse_relations(content) == {
        *(relation for relation in relations if 4 not in relation),
        *(relation for relation in new_relations if relation[1] in expected_types),
    }


def test_additional_parent_of_instance_is_instance_hypernym(apply_to_lmf):
    content = apply_to_lmf(
        build_lmf(),
        Decision("Ruritown", "capital", id="Geo-4-n"),
        Decision("capital", "city", "move"),
    )
    assert parse_relations(content) - set(RELATIONS) == {
        (4, "instance_hypernym", 3),
        (3, "instance_hyponym", 4),
        (3, "hypernym", 2),
        (2, "hyponym", 3),
    }


def test_new_sense_precedes_syntactic_behaviour_element(apply_to_lmf):
    entry = (
        '<LexicalEntry id="Geo-port-n"><Lemma writtenForm="port" partOfSpeech="n"/>'
        '<SyntacticBehaviour subcategorizationFrame="x"/></LexicalEntry>\n'
    )
    content = apply_to_lmf(
        build_lmf().replace("<Synset ", f"{entry}<Synset ", 1), Decision("port", "city")
    )
    entry_element = ElementTree.fromstring(content).find("*/LexicalEntry[@id='Geo-port-n']")
    assert [child.tag for child in entry_element] == ["Lemma", "Sense", "SyntacticBehaviour"]


def test_first_entry_of_lexicon_extension_precedes_synsets(apply_to_lmf):
    extension = (
        '<LexiconExtension id="ext" language="en">\n<Extends id="Base" version="1"/>\n'
        '<Synset id="ext-1-n" ili="" partOfSpeech="n"/>\n</LexiconExtension>\n</LexicalResource>'
    )
    text = build_lmf().replace("</LexicalResource>", extension)
    content = apply_to_lmf(text, Decision("port", "ext-1-n", id="ext-2-n"))
    children = list(ElementTree.fromstring(content).find("LexiconExtension"))
    assert [child.tag for child in children] == ["Extends", "LexicalEntry", "Synset", "Synset"]
    assert children[-1].get("id") == "ext-2-n"


def test_new_label_can_be_synonym_of_later_term(write_file):
    decisions = [Decision("port", "city"), Decision("haven", "place", synonyms=("port",))]
    revision = apply(write_file("geo.xml", build_lmf()), decisions)
    concepts = [revision.taxonomy[id] for id in revision.added]
    assert [(c.label, c.synonyms) for c in concepts] == [("port", ()), ("haven", ("port",))]
