"""Inserted and moved entries follow the conventions of the taxonomy file."""

import pytest

from taxograft import Decision, DecisionError, apply, load, read_decisions
from tests.support.samples import EXPECTED_EDGES, SAMPLES, get_label_edges


@pytest.mark.parametrize(
    ("name", "decision", "message"),
    [
        ("paths.txt", Decision("a > b", "tea"), "cannot have ' > '"),
        ("outline.txt", Decision("# one", "tea"), "read back as something else"),
        ("codes.csv", Decision("a", "tea", id="01.13"), "read back as something else"),
        ("codes.csv", Decision("latte", "tea", "move"), "code implies"),
    ],
)
def test_unrepresentable_decision_is_rejected(write_file, name, decision, message):
    path = write_file(name, SAMPLES[name])
    with pytest.raises(DecisionError, match=f"row 1.*{message}"):
        apply(path, [decision]).save(path)
    assert path.read_text() == SAMPLES[name]


def test_parent_list_is_extended_with_existing_separator(write_file):
    original = "id,label,parents\n1,a,\n2,b,\n3,c,\n4,d,1.0; 2\n"
    revision = apply(write_file("t.csv", original), [Decision("d", "c", id="4")])
    assert revision.content.decode() == original.replace("; 2", "; 2; 3")


def test_legacy_encoding_is_preserved(write_file):
    original = "id,label,parents\n1,boisson,\n2,café crème,1\n3,thé glacé,1\n".encode("cp1252")
    path = write_file("t.csv", original)
    assert apply(path, [Decision("maté", "1")]).content == original + b"4,mat\xe9,1\n"
    with pytest.raises(DecisionError, match="lacks '茶'"):
        apply(path, [Decision("茶", "1")]).save(path)


def test_xml_preserves_declared_encoding_and_language_tag(write_file):
    text = SAMPLES["skos.rdf"].replace("utf-8", "US-ASCII")
    content = apply(write_file("t.rdf", text), [Decision("maté", "tea")]).content
    assert b'xml:lang="en-GB">mat&#233;<' in content


def test_custom_relation_is_edited_without_changing_subclass_edges(write_file):
    for name, relationship_line in [("t.obo", "relationship: part_of D:0000001\n"), ("t.ofn", "")]:
        text = SAMPLES["d.obo"].replace("name: tea\n", f"name: tea\n{relationship_line}")
        axiom = "SubClassOf(:D4 ObjectSomeValuesFrom(:partOf :D1))\n)"
        path = write_file(
            name, text if relationship_line else SAMPLES["functional.owl"][:-1] + axiom
        )
        decisions = [Decision("leaf", "tea"), Decision("tea", "coffee", "move")]
        apply(path, decisions, relation="part_of").save(path)
        assert get_label_edges(load(path, relation="part of")) == {
            ("leaf", "tea"),
            ("tea", "coffee"),
        }
        assert get_label_edges(load(path)) == EXPECTED_EDGES


@pytest.mark.parametrize(
    ("original", "decision", "expected"),
    [
        (
            "a:\n  b:  # 1\n    - c  # 2\n    - d  # 3\n  e:\n    f:\n",
            Decision("b", "e", "move"),
            "a:\n  e:\n    f:\n    b:  # 1\n      - c  # 2\n      - d  # 3\n",
        ),
        (
            "a:\n  - b  # 1\n  - c\nd:\n  - e\n",
            Decision("b", "d", "move"),
            "a:\n  - c\nd:\n  - e\n  - b  # 1\n",
        ),
        ("a:\n  - b  # 1\n", Decision("c", "b"), "a:\n  - b:  # 1\n      - c\n"),
        (
            "- name: a\n- name: b\n- name: c\n  parents:\n  - a  # 1\n  - b  # 2\n",
            Decision("c", "b", "move", old_parents="a"),
            "- name: a\n- name: b\n- name: c\n  parents:\n  - b  # 2\n",
        ),
    ],
)
def test_yaml_comment_stays_attached_to_concept(write_file, original, decision, expected):
    assert apply(write_file("t.yaml", original), [decision]).content.decode() == expected


@pytest.mark.parametrize(
    ("name", "original", "rows", "expected"),
    [
        pytest.param(
            "t.csv",
            "id,name,parent\na,top,\nb,c,a\nc,d,a\n",
            "c,d,move",
            "id,name,parent\na,top,\nb,c,c\nc,d,a\n",
            id="label equal to another id",
        ),
        pytest.param(
            "t.txt",
            "a\na > b | c\n",
            "f,d|e,TRUE\nd|e,a > b | c,✓\ng,a,FALSE",
            "a\na > b | c\na > b | c > d|e\na > b | c > d|e > f\n",
            id="pipe in parent label and boolean actions",
        ),
        pytest.param(
            "t.csv",
            "id,name,parent_id,parent_name\n1,a,,\n2,b,1,a\n3,c,1,a\n",
            "d,c,add\nb,c,move",
            "id,name,parent_id,parent_name\n1,a,,\n2,b,3,c\n3,c,1,a\n4,d,3,c\n",
            id="parent name and id columns",
        ),
        pytest.param(
            "t.yaml",
            "1-n:\n  members: [a]\n  pos: n\n2-n:\n  hypernym: [1-n]\n  members: [b]\n  pos: n\n",
            "c,b,add\nd,c,synonym\nf,a,synonym",
            "1-n:\n  members: [a, f]\n  pos: n\n2-n:\n  hypernym: [1-n]\n  members: [b]\n  pos: n\n"
            "3-n:\n  members: [c, d]\n  pos: n\n  hypernym: [2-n]\n",
            id="synsets",
        ),
        pytest.param(
            "t.txt",
            "1. a\n1.1 b\n1.2 c\n",
            "d,,add",
            "1. a\n1.1 b\n1.2 c\n2. d\n",
            id="trailing period in code",
        ),
        pytest.param(
            "t.csv",
            "L1,L2,L3\na,b,c\n,,d\n,e,f\ng,h,i\n,j,k\n",
            "c,e,move\ni,e,move",
            "L1,L2,L3\na,b,d\n,e,f\n,,c\n,,i\ng,h,\ng,j,k\n",
            id="tier cells inherited by next row",
        ),
        pytest.param(
            "t.csv",
            'L1,L2,Note\na,b,"two\nlines"\na,c,\nd,e,\n',
            "b,d,move",
            'L1,L2,Note\na,c,\nd,e,\nd,b,"two\nlines"\n',
            id="extra cells of moved row",
        ),
        pytest.param(
            "t.csv",
            "id,name,children\n1,a,b; c; d\n2,b,\n3,c,\n4,d,\n5,e,\n",
            "e,a,move\nc,b,move\nf,b,add",
            "id,name,children\n1,a,b; d; e\n2,b,6; c\n6,f,\n3,c,\n4,d,\n5,e,\n",
            id="children column",
        ),
        pytest.param(
            "t.csv",
            "id,name,parent,status\n1,a,,live\n2,b,1,Deprecated\n3,b,1,live\n",
            "c,b,add",
            "id,name,parent,status\n1,a,,live\n2,b,1,Deprecated\n3,b,1,live\n4,c,3,live\n",
            id="status column",
        ),
    ],
)
def test_accepted_rows_follow_file_conventions(write_file, name, original, rows, expected):
    decisions = read_decisions(write_file("s.csv", f"label,parents,action\n{rows}"))
    assert apply(write_file(name, original), decisions).content.decode() == expected


def test_duplicate_sibling_and_second_root_errors_report_row(write_file):
    with pytest.raises(DecisionError, match=r"row 1 .*of this name already"):
        apply(write_file("t.txt", "a\na > c\nb\nb > c\n"), [Decision("a > c", "b", "move")])
    tree_path = write_file("t.json", '{"name": "a", "children": [{"name": "b"}]}')
    with pytest.raises(DecisionError, match=r"row 2 .*only one top-level"):
        _ = apply(tree_path, [Decision("c", "b"), Decision("d")]).content


@pytest.mark.parametrize(
    ("original", "decision", "expected"),
    [
        pytest.param(
            "id,name,parent,level 1,a,,1 2,b,1,2 3,c,2,3 4,d,1,2",
            Decision("b", "d", "move"),
            "id,name,parent,level 1,a,,1 2,b,4,3 3,c,2,4 4,d,1,2",
            id="parents",
        ),
        pytest.param(
            "id,name,children,depth 1,a,2,0 2,b,3,1 3,c,,2",
            Decision("c", "a", "move"),
            "id,name,children,depth 1,a,2|3,0 2,b,,1 3,c,,1",
            id="children",
        ),
        pytest.param(
            "name,parent,level a,,1 b,a,2 c,b,3",
            Decision("c", ("b", "a")),
            "name,parent,level a,,1 b,a,2 c,b,2 c,a,2",
            id="one row per parent",
        ),
        pytest.param(
            "id,name,parent,level 1,a,,5 2,b,1,2 3,c,2,7 4,d,1,9",
            Decision("b", "d", "move"),
            "id,name,parent,level 1,a,,5 2,b,4,2 3,c,2,7 4,d,1,9",
            id="level unrelated to depth",
        ),
    ],
)
def test_move_updates_level_column(write_file, original, decision, expected):
    revision = apply(write_file("t.csv", original.replace(" ", "\n")), [decision])
    assert revision.content.decode().split() == expected.split()


def test_move_preserves_deep_subtree(write_file):
    outline = "".join(f"{' ' * depth}n{depth}\n" for depth in range(300))
    path = write_file("t.txt", f"{outline}top\n")
    taxonomy = apply(path, [Decision("n2", "top", "move")]).taxonomy
    [leaf_id] = taxonomy.named("n299")
    assert [taxonomy[id].label for id in taxonomy.path(leaf_id)] == ["top", *outline.split()[2:]]
