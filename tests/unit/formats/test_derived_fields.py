"""Edits update the fields derived from the hierarchy: paths, depths and parent attributes."""

import csv
import json

import pytest
import yaml

from taxograft import Decision, DecisionError, apply

PATHS = [("Wood",), ("Wood", "Oak"), ("Wood", "Ash"), ("Wood", "Oak", "Red"), ("Stone",)]
DECISIONS = [Decision("Elm", "Wood"), Decision("Oak", "Stone", "move")]
EXPECTED_PATHS = [
    *(("Wood",), ("Wood", "Ash"), ("Wood", "Elm")),
    *(("Stone",), ("Stone", "Oak"), ("Stone", "Oak", "Red")),
]
ID_BY_NAME = {"Wood": 1, "Oak": 2, "Ash": 3, "Red": 4, "Stone": 5, "Elm": 6}


def get_parent_id(path):
    return ID_BY_NAME[path[-2]] if path[1:] else None


def build_record(path, has_parent_id=True):
    return {
        "id": ID_BY_NAME[path[-1]],
        "name": path[-1],
        **({"parent_id": get_parent_id(path)} if has_parent_id else {}),
        "parent_name": path[-2] if path[1:] else None,
        "full_name": " :: ".join(path),
        "url": "/shop/" + "/".join(path).lower() + "/",
        "ancestors": [ID_BY_NAME[name] for name in path[:-1]],
        "level": len(path) - 1,
    }


def build_tree(paths, build_node, parent_path=()):
    children = (path for path in paths if path[:-1] == parent_path)
    return [
        build_node(path) | {"children": build_tree(paths, build_node, path)} for path in children
    ]


@pytest.mark.parametrize(
    "separator", [" :: ", "::", ":: ", "  >  ", ">", "> ", " \\ ", " / ", " » "]
)
@pytest.mark.parametrize(
    ("name", "header", "row_template"),
    [
        ("t.txt", "", "{path}"),
        ("t.csv", "id,path\n", "{id},{path}"),
        ("t.csv", "id,name,parent,path\n", "{id},{name},{parent},{path}"),
        ("t.csv", "name,parent,full name\n", "{name},{parent_name},{path}"),
        ("t.csv", "path,parent\n", "{path},{parent_path}"),
        ("t.csv", "id,path,parent\n", "{id},{path},{parent_path}"),
    ],
)
def test_written_path_uses_separator_and_spacing_of_file(
    write_file, name, header, row_template, separator
):
    def format_rows(paths):
        return [
            row_template.format(
                id=ID_BY_NAME[path[-1]],
                name=path[-1],
                path=separator.join(path),
                parent=get_parent_id(path) or "",
                parent_name=["", *path][-2],
                parent_path=separator.join(path[:-1]),
            )
            for path in paths
        ]

    file_path = write_file(name, header + "\n".join(format_rows(PATHS)))
    lines = apply(file_path, DECISIONS).content.decode().removeprefix(header).splitlines()
    assert sorted(lines) == sorted(format_rows(EXPECTED_PATHS))


def test_written_path_keeps_leading_and_trailing_separators(write_file):
    text = "id,path\n1,/a/\n2,/a/b/\n3,/a/c/\n"
    revision = apply(write_file("t.csv", text), [Decision("d", "3")])
    assert revision.content.decode() == text + "4,/a/c/d/\n"


@pytest.mark.parametrize("suffix", ["json", "yaml"])
@pytest.mark.parametrize(
    "build_records",
    [
        lambda paths: [build_record(p) for p in sorted(paths, key=lambda p: ID_BY_NAME[p[-1]])],
        lambda paths: build_tree(paths, build_record),
        lambda paths: build_tree(paths, lambda p: build_record(p, has_parent_id=False)),
        lambda paths: build_tree(
            paths, lambda p: {"name": p[-1], "path": list(p), "depth": len(p)}
        ),
        lambda paths: build_tree(paths, lambda p: {"name": p[-1], "parent": [None, *p][-2]}),
        lambda paths: [
            {"id": ID_BY_NAME[p[-1]], "name": p[-1], "parent": parent if p[1:] else None}
            for p in sorted(paths, key=lambda p: ID_BY_NAME[p[-1]])
            for parent in [{"id": get_parent_id(p), "name": [None, *p][-2]}]
        ],
    ],
    ids=["flat", "nested", "parent name only", "no ids", "no ids but parents", "parent record"],
)
def test_derived_keys_are_updated_on_add_and_move(write_file, suffix, build_records):
    records = build_records(PATHS)
    text = (
        json.dumps(records, indent=2) if suffix == "json" else yaml.dump(records, sort_keys=False)
    )
    revision = apply(write_file(f"t.{suffix}", text), DECISIONS)
    assert yaml.safe_load(revision.content) == build_records(EXPECTED_PATHS)


def test_moved_root_receives_parent_keys(write_file):
    child = {"id": 2, "name": "b", "parent_id": 1, "parent_name": "a"}
    text = yaml.dump([{"id": 1, "name": "a"}, child, {"id": 3, "name": "c"}])
    records = yaml.safe_load(
        apply(write_file("t.yaml", text), [Decision("c", "b", "move")]).content
    )
    assert records[2] == {"id": 3, "name": "c", "parent_id": 2, "parent_name": "b"}


def test_level_field_unrelated_to_depth_is_unchanged(write_file):
    levels = {"Wood": 7, "Oak": 2, "Ash": 9, "Red": 2, "Stone": 1}
    records = [build_record(path) | {"level": levels[path[-1]]} for path in PATHS]
    revision = apply(write_file("t.json", json.dumps(records)), DECISIONS[1:])
    assert {record["name"]: record["level"] for record in json.loads(revision.content)} == levels


def test_derived_columns_are_updated_on_add_and_move(write_file):
    def format_table(paths):
        rows = (
            f"{ID_BY_NAME[path[-1]]},{path[-1]},{get_parent_id(path) or ''},"
            f"{'.'.join(str(ID_BY_NAME[name]) for name in path)},{' :: '.join(path[:-1])},{path[0]}"
            for path in paths
        )
        return ["id,name,parent,id path,parent path,root", *sorted(rows)]

    revision = apply(write_file("t.csv", "\n".join(format_table(PATHS))), DECISIONS)
    assert sorted(revision.content.decode().splitlines()) == sorted(format_table(EXPECTED_PATHS))


SYNSETS = {
    "00000001-n": {"definition": ["a hand tool"], "members": ["tool"], "partOfSpeech": "n"},
    "00000002-n": {"hypernym": ["00000001-n"], "members": ["saw"], "partOfSpeech": "n"},
    "00000003-n": {"hypernym": ["00000001-n"], "members": ["hacksaw"], "partOfSpeech": "n"},
}


@pytest.mark.parametrize("decision", [Decision("awl", "tool"), Decision("blade", "saw", "synonym")])
def test_wordnet_yaml_rejects_edit_that_requires_new_sense(write_file, decision):
    revision = apply(write_file("noun.artifact.yaml", yaml.dump(SYNSETS)), [decision])
    with pytest.raises(DecisionError, match=r"row 1.*needs a sense.*--export table"):
        _ = revision.content
    assert decision.label.encode() in revision.export("table", ".csv")


def test_wordnet_yaml_move_updates_hypernym(write_file):
    path = write_file("noun.artifact.yaml", yaml.dump(SYNSETS))
    synsets = yaml.safe_load(apply(path, [Decision("hacksaw", "saw", "move")]).content)
    assert synsets["00000003-n"] == SYNSETS["00000003-n"] | {"hypernym": ["00000002-n"]}


@pytest.mark.parametrize(
    ("name", "serialize"), [("t.json", json.dumps), ("t.yaml", yaml.safe_dump)]
)
def test_derived_fields_inside_mappings_and_record_lists_are_written(write_file, name, serialize):
    def build_nested_record(path):
        return {
            "id": ID_BY_NAME[path[-1]],
            "name": path[-1],
            "parent_id": get_parent_id(path),
            "meta": {"parent_name": path[-2] if path[1:] else None, "depth": len(path)},
            "breadcrumbs": [{"id": ID_BY_NAME[name], "name": name} for name in path[:-1]],
        }

    file_path = write_file(name, serialize([build_nested_record(path) for path in PATHS]))
    records = yaml.safe_load(apply(file_path, DECISIONS).content)
    expected = {path[-1]: build_nested_record(path) for path in EXPECTED_PATHS}
    assert {record["name"]: record for record in records} == expected


def test_parent_list_keeps_spaces_around_separator(write_file):
    file_path = write_file("t.csv", "id,name,parents\n1,Wood,\n2,Fuel,\n3,Oak,1 ; 2\n")
    assert apply(file_path, [Decision("Elm", ("Wood", "Fuel"))]).content.endswith(b"4,Elm,1 ; 2\n")


@pytest.mark.parametrize("name", ["t.json", "t.csv"])
def test_field_copied_from_parent_is_written(write_file, name):
    def build_shelf_record(path):
        return {
            "id": str(ID_BY_NAME[path[-1]]),
            "name": path[-1],
            "parent_id": str(get_parent_id(path) or ""),
            "shelf": "" if path[-1] == "Elm" else f"S{ID_BY_NAME[path[-1]] * 7}",
            "parent_shelf": f"S{get_parent_id(path) * 7}" if path[1:] else "",
        }

    records = [build_shelf_record(path) for path in PATHS]
    table = "".join(",".join(row) + "\n" for row in [records[0], *map(dict.values, records)])
    file_path = write_file(name, table if name == "t.csv" else json.dumps(records))
    text = apply(file_path, DECISIONS).content.decode()
    records = csv.DictReader(text.splitlines()) if name == "t.csv" else json.loads(text)
    expected = {path[-1]: build_shelf_record(path)["parent_shelf"] for path in EXPECTED_PATHS}
    assert {record["name"]: record["parent_shelf"] for record in records} == expected


def test_parent_name_is_written_when_file_has_only_roots(write_file):
    records = [
        {"id": ID_BY_NAME[name], "name": name, "parent_name": None, "children": []}
        for name in ("Wood", "Stone")
    ]
    file_path = write_file("t.json", json.dumps(records))
    [child] = json.loads(apply(file_path, DECISIONS[:1]).content)[0]["children"]
    assert child["parent_name"] == "Wood"
