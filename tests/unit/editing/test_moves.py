"""Batched moves produce the expected tree with a bounded number of file rereads."""

import json
import random

import pytest
import yaml

from taxograft import Decision, apply
from taxograft.editing import writer
from tests.support.samples import build_workbook, get_label_edges


def list_children(parents, parent):
    return [name for name in parents if parents[name] == parent]


def list_paths(parents, path=()):
    """Return every path in depth-first order."""
    children = list_children(parents, path[-1] if path else "")
    return [p for name in children for p in [(*path, name), *list_paths(parents, (*path, name))]]


def list_leaf_paths(parents):
    return [path for path in list_paths(parents) if path[-1] not in parents.values()]


def build_records(parents, has_ids, parent=""):
    return [
        ({"id": name.upper()} if has_ids else {})
        | {"name": name, "children": build_records(parents, has_ids, name)}
        for name in list_children(parents, parent)
    ]


def build_nested_labels(parents, parent=""):
    return {name: build_nested_labels(parents, name) for name in list_children(parents, parent)}


def format_tiers(paths):
    rows = [[f"Tier {i}" for i in range(1, 31)], *(p + ("",) * (30 - len(p)) for p in paths)]
    return "".join(",".join(row) + "\n" for row in rows)


def omit_repeated_tiers(paths):
    for previous, path in zip([(), *paths], paths, strict=False):
        yield tuple("" if previous[: i + 1] == path[: i + 1] else n for i, n in enumerate(path))


FLAT_SERIALIZERS = {
    "paths.txt": lambda tree: "".join(" > ".join(p) + "\n" for p in list_paths(tree)),
    "leaves.txt": lambda tree: "".join(" > ".join(p) + "\n" for p in list_leaf_paths(tree)),
    "numbered.txt": lambda tree: "".join(
        f"{i} - {' > '.join(p)}\n" for i, p in enumerate(list_paths(tree), 1)
    ),
    "outline.txt": lambda tree: "".join(f"{'  ' * len(p[1:])}{p[-1]}\n" for p in list_paths(tree)),
    "tiers.csv": lambda tree: format_tiers(list_paths(tree)),
    "stairs.csv": lambda tree: format_tiers(omit_repeated_tiers(list_paths(tree))),
    "sparse.csv": lambda tree: format_tiers(omit_repeated_tiers(list_leaf_paths(tree))),
    "both.csv": lambda tree: (
        "id,name,parent,path\n"
        + "".join(f"{p[-1]},{p[-1]},{tree[p[-1]]},{' > '.join(p)}\n" for p in list_paths(tree))
    ),
    "paths.xlsx": lambda tree: build_workbook(
        ["path"], *([" > ".join(p)] for p in list_paths(tree))
    ),
    "flat.json": lambda tree: json.dumps(
        [{"id": name, "name": name, "parent": parent or None} for name, parent in tree.items()]
    ),
}
NESTED_SERIALIZERS = {
    "records.json": lambda tree: json.dumps(build_records(tree, True), indent=1),
    "records.yaml": lambda tree: yaml.safe_dump(build_records(tree, False), sort_keys=False),
    "names.json": lambda tree: json.dumps(build_nested_labels(tree)),
    "names.yaml": lambda tree: yaml.safe_dump(build_nested_labels(tree)),
}


def generate_moves(concept_count, move_count, seed):
    """Return `(old_parents, decisions, new_parents)` for random moves that create no cycle."""
    rng, names = random.Random(seed), [f"c{i}" for i in range(concept_count)]
    old_parents = {name: names[(i - 2) // 3] if i > 1 else "" for i, name in enumerate(names)}
    new_parents, decisions = dict(old_parents), []
    while len(decisions) < move_count:
        name, parent = rng.choice(names), rng.choice(["", *names])
        ancestor = parent
        while ancestor not in ("", name):
            ancestor = new_parents[ancestor]
        if not ancestor:
            new_parents[name] = parent
            decisions.append(Decision(name, parent, "move"))
    return old_parents, decisions, new_parents


def count_rereads(monkeypatch, path, decisions, expected_parents):
    """Apply `decisions`, check the resulting edges, and return the number of file rereads."""
    calls, read_document = [], writer.reread_document

    def record_read(*args):
        calls.append(args)
        return read_document(*args)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "reread_document", record_read)
        taxonomy = apply(path, decisions).taxonomy
    assert get_label_edges(taxonomy) == {edge for edge in expected_parents.items() if edge[1]}
    assert len(taxonomy) == len(expected_parents)
    return len(calls)


@pytest.mark.parametrize("name", FLAT_SERIALIZERS)
def test_moves_in_flat_file_need_one_reread(write_file, monkeypatch, name):
    for seed in range(6):
        old_parents, decisions, new_parents = generate_moves(30, 14, seed)
        path = write_file(name, FLAT_SERIALIZERS[name](old_parents))
        assert count_rereads(monkeypatch, path, decisions, new_parents) == 1


@pytest.mark.parametrize("name", NESTED_SERIALIZERS)
def test_reread_count_of_nested_file_is_bounded_by_depth(write_file, monkeypatch, name):
    for concept_count, move_count, seed in [(30, 14, 0), (30, 14, 1), (30, 30, 2), (600, 120, 3)]:
        old_parents, decisions, new_parents = generate_moves(concept_count, move_count, seed)
        path = write_file(name, NESTED_SERIALIZERS[name](old_parents))
        reread_count = count_rereads(monkeypatch, path, decisions, new_parents)
        assert reread_count <= max(map(len, list_paths(old_parents) + list_paths(new_parents)))


def test_moves_add_required_tier_columns(write_file):
    path = write_file("t.csv", "L1,L2\na,b\nc,d\ne,f\n")
    revision = apply(path, [Decision("c", "b", "move"), Decision("f", "d", "move")])
    expected = "L1,L2,L3,L4,L5\na,b,,,\na,b,c,d,\na,b,c,d,f\ne,,,,\n"
    assert revision.content.decode() == expected


def test_nested_moves_preserve_path_list_order(write_file):
    path = write_file("t.txt", "a\na > b\na > b > c\na > d\ne\ne > f\ng\n")
    moves = [("b", "f"), ("d", "b"), ("c", ""), ("e", "g")]
    revision = apply(path, [Decision(*move, "move") for move in moves])
    expected = "a\ng\ng > e\ng > e > f\ng > e > f > b\ng > e > f > b > d\nc\n"
    assert revision.content.decode() == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "a\na > x\na > x > one\na > p\nb\nb > x\nb > x > two\nb > q\n"),
        ("t.json", '{"a": {"x": {"one": {}}, "p": {}}, "b": {"x": {"two": {}}, "q": {}}}'),
    ],
)
def test_concepts_with_equal_labels_swap_parents(write_file, name, content):
    moves = [("a > x", "p"), ("b > x", "a"), ("a > x", "b")]
    decisions = [Decision("x", parent, "move", id=id) for id, parent in moves]
    taxonomy = apply(write_file(name, content), decisions).taxonomy
    assert {"a > x > two", "b > x > one"} <= taxonomy.keys()
