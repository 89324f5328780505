import re

import pytest

import taxograft
from taxograft.checking.diagnostics import SEVERITY_BY_KIND
from tests.support.git import replace_text
from tests.support.paths import REPOSITORY_ROOT
from tests.support.projects import CATEGORY_FILES, WORDNET_FILES, write_directory
from tests.support.samples import SAMPLES

OBO = "http://purl.obolibrary.org/obo/"
OTHER = "http://other.example/v/9"
SKOS_HEADER = (
    "@prefix skos: <http://www.w3.org/2004/02/skos/core#> .\n@prefix : <http://example.org/d/> .\n"
    ':1 a skos:Concept ; skos:prefLabel "drink"@en .\n'
)
# By sample: a link with a placeholder, its parent, and an own, a foreign and a descendant parent.
LINKS = {
    "d.obo": ("coffee\nis_a: {}", "D:0000001", "D:0000009", "X:9", "D:0000003"),
    "skos.ttl": ("broader {} ; # checked", "d:1", "d:9", f"<{OTHER}>", "d:3"),
    "xl.ttl": (":c2 a s:Concept ; s:broader {}", ":c1", ":c9", f"<{OTHER}>", ":c3"),
    "turtle.owl": (
        "<#D2> a owl:Class ;\n  rdfs:subClassOf <{}>",
        *("#D1", "#D9", OTHER, "#D3"),
    ),
    "rdfxml.owl": (
        f'resource="{OBO}{{}}"/>\n        <rdfs:label>coffee',
        *("D_0000001", "D_0000009", "X_0000009", "D_0000003"),
    ),
    "functional.owl": ("SubClassOf(:D2 {})", ":D1", ":D9", f"<{OTHER}>", ":D3"),
    "owlxml.owl": ('"#D2"/><Class IRI="{}"/>', "#D1", "#D9", OTHER, "#D3"),
    "manchester.omn": ('"coffee"@en\n    SubClassOf: {}', ":D1", ":D9", f"<{OTHER}>", ":D3"),
    "graphs.json": (
        f'2",\n          "pred": "is_a",\n          "obj": "{OBO}{{}}"',
        *("D_0000001", "D_0000009", "X_0000009", "D_0000003"),
    ),
    "lmf.xml": (
        'target="{}"/>\n      <Example>a coffee',
        *("d-01-n", "d-09-n", "other-09-n", "d-03-n"),
    ),
    "parents.csv": ("2,coffee,{}", "1", "9", "X:9", "3"),
    "parents.jsonl": ('"coffee", "parents": ["{}"]', "d1", "d9", OTHER, "d3"),
}


def list_kinds(diagnostics):
    return [diagnostic.kind for diagnostic in diagnostics]


@pytest.fixture
def check_link(write_file):
    def check_link(name, index):
        template, *parents = LINKS[name]
        path = write_file(name, SAMPLES[name])
        replace_text(path, template.format(parents[0]), template.format(parents[index]))
        return taxograft.check(path)

    return check_link


@pytest.mark.parametrize("name", SAMPLES)
def test_valid_sample_passes(name, write_file):
    report = taxograft.check(write_file(name, SAMPLES[name]))
    assert (report.concept_count, report.errors, report.warnings) == (4, (), ())


@pytest.mark.parametrize("name", LINKS)
def test_dangling_parent_is_error_with_location(name, check_link):
    [error] = check_link(name, 1).errors
    assert error.kind == "dangling_parent" and error.path.endswith(name)
    assert re.search("2|coffee", "".join(SAMPLES[name].split("\n")[error.line - 1 :][:2]))


@pytest.mark.parametrize("name", LINKS)
def test_parent_in_another_vocabulary_is_not_reported(name, check_link):
    report = check_link(name, 2)
    assert report.errors == report.warnings == ()


@pytest.mark.parametrize("name", LINKS)
def test_cycle_is_error_that_lists_its_concepts(name, check_link):
    [error] = check_link(name, 3).errors
    assert error.kind == "cycle" and error.line and error.message.count(" -> ") == 2


@pytest.mark.parametrize("name", ["skos.nt", "skos.rdf", "skos.jsonld", "nested.rdf"])
def test_rdf_problem_has_line(name, write_file):
    [error] = taxograft.check(write_file(name, SAMPLES[name].replace("latte", ""))).warnings
    assert error.kind == "missing_label" and error.line


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.csv", "id,label,parents\n1,a,\n2,b,2\n3,c,1\n", ("self_link", 3)),
        ("t.csv", "id,label,parents\n1,a,\n2,b,1\n2,c,1\n", ("duplicate_id", 4)),
        ("t.csv", "id,label,parents\na:1,a,\nb:2,b,a:1\na:3,c,b:9\n", ("dangling_parent", 4)),
        ("t.csv", "label,parent\ndrink,\ntea,drink\nlatte,cofee\n", ("dangling_parent", 4)),
        ("t.csv", "id,name,children\n1,a,2|9\n2,b,\n", ("dangling_child", 2)),
        ("t.tsv", SAMPLES["both.tsv"].replace("4\t1", "4\t9"), ("dangling_parent", 6)),
        (
            "t.obo",
            SAMPLES["d.obo"].replace("a: D:0000002", "a: d:0000002"),
            ("dangling_parent", 13),
        ),
        ("t.obo", SAMPLES["d.obo"].replace("a: D:0000002", "a: coffee"), ("dangling_parent", 13)),
        (
            "t.obo",
            SAMPLES["d.obo"].replace("coffee", "coffee\nis_obsolete: true"),
            ("retired_parent", 14),
        ),
        ("t.ttl", SKOS_HEADER + ":1 skos:narrower :9 .", ("dangling_child", 3)),
        ("t.ttl", SKOS_HEADER + ':1 skos:prefLabel "tea"@en .', ("duplicate_id", 3)),
        ("t.ttl", SKOS_HEADER + "\n:2 a", ("unreadable_file", 5)),
        ("t.xml", SAMPLES["lmf.xml"].replace('id="d-04-n"', 'id="d-03-n"'), ("duplicate_id", 32)),
        ("t.json", SAMPLES["graphs.json"].replace('4",\n          "l', '3",\n "l'), None),
    ],
)
def test_structural_problem_is_error(name, content, expected, write_file):
    errors = [(e.kind, e.line) for e in taxograft.check(write_file(name, content)).errors]
    assert errors == ([expected] if expected else [("duplicate_id", 20), ("dangling_child", 37)])


@pytest.mark.parametrize(
    ("name", "content", "expected_kinds"),
    [
        ("t.csv", "child,parent\ntea,drink\nbun,food\n", ["unlisted_parent"] * 2),
        ("t.tsv", SAMPLES["both.tsv"].replace("4\t1", "4\t2"), ["parent_conflict"]),
        ("t.obo", "import: http://example.org/x.owl\n" + SAMPLES["d.obo"], ["missing_import"]),
        (
            "t.ttl",
            SKOS_HEADER + ":1 skos:broader :s . :s a skos:Collection .",
            ["unverified_parent"],
        ),
        ("t.ttl", SKOS_HEADER + f":1 skos:narrower <{OTHER}> .", []),
        ("t.owl", SAMPLES["turtle.owl"].replace('"tea"', '"tea", "chai"'), ["several_labels"]),
        (
            "t.obo",
            SAMPLES["d.obo"]
            + "".join(f"[Term]\nid: X:{i}\nname: x\nis_a: X:0\n" for i in range(1, 9)),
            ["unverified_parent"] * 8,
        ),
        (
            "t.xml",
            SAMPLES["lmf.xml"]
            .replace(' ili=""', ' lexfile="noun.food"')
            .replace('target="d-02', 'target="d-9'),
            ["unverified_parent"],
        ),
    ],
)
def test_harmless_or_unverifiable_problem_is_warning(name, content, expected_kinds, write_file):
    report = taxograft.check(write_file(name, content))
    assert report.errors == () and list_kinds(report.warnings) == expected_kinds


def test_import_defines_parent_unless_it_is_unreadable(write_file):
    text = "import: part.obo\n" + SAMPLES["d.obo"].replace("a: D:0000002", "a: D:9")
    path = write_file("d.obo", text)
    write_file("part.obo", "[Term]\nid: D:9\nname: milk\n")
    assert taxograft.check(path).errors == ()
    write_file("part.obo", "[Term]\nname: milk\n")
    assert list_kinds(taxograft.check(path).errors) == ["unreadable_import", "dangling_parent"]


def test_error_in_directory_names_member_file(tmp_path):
    directory = write_directory(tmp_path / "categories", CATEGORY_FILES)
    replace_text(directory / "fo_food.yml", "- fo-1", "- fo-9")
    [error] = taxograft.check(directory).errors
    assert (error.kind, error.location) == ("dangling_child", f"{directory / 'fo_food.yml'}:2")


def test_unknown_hypernym_is_error_only_in_complete_wordnet(tmp_path):
    directory = write_directory(tmp_path / "yaml", WORDNET_FILES)
    assert taxograft.check(directory / "noun.food.yaml").warnings == ()
    replace_text(directory / "noun.food.yaml", "- 00000020-n", "- 00000099-n")
    assert list_kinds(taxograft.check(directory).warnings) == ["unverified_parent"]
    for index in range(24):
        (directory / f"noun.n{index}.yaml").write_text(f"{index + 100:08}-n:\n  members: [a]\n")
    [error] = taxograft.check(directory).errors
    assert (error.kind, error.path) == ("dangling_parent", str(directory / "noun.food.yaml"))


def test_branch_keeps_errors_of_detached_concepts(write_file):
    path = write_file("t.csv", "id,label,parents\n1,a,\n2,b,\n3,c,2|8\n4,d,9\n5,e,1|7\n")
    assert [error.id for error in taxograft.check(path, branch="a").errors] == ["4", "5"]


def test_every_kind_has_documented_severity():
    source = "".join(p.read_text("utf-8") for p in (REPOSITORY_ROOT / "src").rglob("*.py"))
    kinds = set(re.findall(r'(?:Problem|report_problem)\(\s*"(\w+)"', source))
    assert kinds - SEVERITY_BY_KIND.keys() == {"outside_parent", "outside_child"}
    page = (REPOSITORY_ROOT / "docs" / "check.md").read_text("utf-8")
    assert [kind for kind in SEVERITY_BY_KIND if f"`{kind}`" not in page] == []


def test_published_taxonomies_pass(shared_directory):
    names = ["files/maxo-new.obo", "files/silknow.ttl", "files/iab-content-2.2.tsv"]
    for name in [*names, "projects/pato/pato-edit.obo", "projects/wordnet", "projects/shopify"]:
        assert taxograft.check(shared_directory / name).errors == ()
