"""Allocation of ids and classification codes to new concepts."""

import pytest

from taxograft import Decision, DecisionError, InputError, apply

ID_RANGES = """Annotations: idprefix: "http://purl.obolibrary.org/obo/D_", iddigits: 7
Datatype: idrange:1
    Annotations: allocatedto: "Editor One"
    EquivalentTo: xsd:integer[> 5, <= 10]
Datatype: idrange:2
    Annotations: allocatedto: "Temporary"
    EquivalentTo: xsd:integer[>= 9900000, < 10000000]
"""


@pytest.mark.parametrize(
    ("existing_ids", "expected_id"),
    [
        (["X:0001", "X:0002", "X:9999"], "X:0003"),
        (["X01", "X02", "X99"], "X03"),
        (["a_1", "b_2", "a_3", "b_7"], "a_8"),
        (["9", "27", "13"], "28"),
        (["a", "a-1", "a-3"], "a-4"),
        (["urn:x:Word0", "urn:x:Word1"], "urn:x:Word2"),
        (["hot_drink", "iced_tea", "ale"], "cafe_creme"),
        (["HotDrink", "IcedTea", "Ale"], "CafeCreme"),
    ],
)
def test_allocated_id_follows_existing_pattern(write_file, existing_ids, expected_id):
    labels = ["hot drink", "iced tea", "ale", "gin"]
    rows = [
        f"{id},{label},{existing_ids[0] * (id != existing_ids[0])}"
        for id, label in zip(existing_ids, labels, strict=False)
    ]
    path = write_file("t.csv", "\n".join(["id,label,parents", *rows]))
    assert apply(path, [Decision("café crème", "hot drink")]).ids == (expected_id,)


@pytest.mark.parametrize(
    ("codes", "parent", "expected_code"),
    [
        ("04 04.1 04.10 04.2", "04.1", "04.11"),
        ("04 04.1 04.10 04.2", "04", "04.3"),
        ("31-33 311 339 3391", "31-33", "312"),
        ("01 0101 010121 0102", "0102", "010201"),
        ("10000000 10100000 10101500 11000000", "10100000", "10101600"),
        (" ".join(["1", "2", *(f"1.{n}" for n in range(1, 11))]), "1", "1.11"),
        ("A 01 011 B 05", "A", "02"),
        ("25 25.7 25.71 25.72 25.79 25.8", "25.7", "25.73"),
        ("3 31 315 319 32", "31", "316"),
        ("B05 B05.0 B05.1 B05.9 B06", "B05", "B05.2"),
        ("4 4.1 4.2 4.9 5", "4", "4.3"),
        (" ".join(["1", "2", *(f"1.{n}" for n in range(1, 10))]), "1", "1.10"),
        ("3 31 318 319 32", "31", "317"),
        ("01 01.01 01.02 01.99 02", "01", "01.03"),
    ],
)
def test_next_free_sibling_code_is_allocated(write_file, codes, parent, expected_code):
    path = write_file("t.csv", "code,title\n" + "".join(f"{code},name\n" for code in codes.split()))
    assert apply(path, [Decision("new", parent)]).taxonomy[expected_code].parents == (parent,)


@pytest.mark.parametrize("has_parent_column", [False, True])
def test_exhausted_sibling_codes_raise_error(write_file, has_parent_column):
    edges = [("3", ""), ("31", "3"), ("32", "3"), *((f"31{n}", "31") for n in range(10))]
    rows = [("code", "parent"), *edges]
    text = "".join(f"{code},title{f',{parent}' * has_parent_column}\n" for code, parent in rows)
    with pytest.raises(DecisionError, match="Give it an id of its own"):
        apply(write_file("t.csv", text), [Decision("new", "31")])


def test_zero_padded_ids_keep_width_within_batch(write_file):
    path = write_file("t.csv", "id,label,parents\nT001,a,\nT002,b,T001\nT998,c,T001\n")
    assert apply(path, [Decision(label, "a") for label in "xyz"]).ids == ("T999", "T003", "T004")


def test_ids_are_allocated_from_range_or_idranges_file(obo_path, write_file):
    decisions = [Decision("a", "tea"), Decision("b", "tea")]
    assert apply(obo_path, decisions, id_range="7-20").ids == ("D:0000009", "D:0000010")
    assert apply(obo_path, decisions, id_range="D:0000500-D:0000599").ids == (
        "D:0000500",
        "D:0000501",
    )
    with pytest.raises(DecisionError, match=r"row 2.*used up"):
        apply(obo_path, decisions, id_range="1-9")
    write_file("d-idranges.owl", ID_RANGES)
    with pytest.raises(InputError, match="--id-owner as one of: 'Editor One', 'Temporary'"):
        apply(obo_path, decisions)
    assert apply(obo_path, decisions, id_owner="temporary").ids == ("D:9900000", "D:9900001")
    assert apply(obo_path, decisions, contributor="Editor One").ids == ("D:0000009", "D:0000010")


def test_exhausted_decimal_code_gets_no_extra_digit(write_file):
    rows = "".join(f"B05.{digit},name\n" for digit in range(10))
    with pytest.raises(DecisionError, match="Give it an id of its own"):
        apply(write_file("t.csv", f"code,title\nB05,name\n{rows}"), [Decision("new", "B05")])
