import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxograft import Concept, InputError, Taxonomy, Term, read_terms
from taxograft.formats.stated_positions import has_stated_position, strip_stated_position
from taxograft.placement.hierarchy import MAX_PATH_LENGTH, resolve_hierarchy
from taxograft.placement.ids import release_conflicting_id
from taxograft.placement.inputs import convert_terms

SHOP = Taxonomy(
    [
        Concept("1", "Kitchen"),
        Concept("2", "Cutlery", "1"),
        Concept("SHOP:3", "Forks", "2"),
    ]
)


def list_paths(terms):
    """Return each term's first path. A concept of the taxonomy is shown as its id in brackets."""
    hierarchy = resolve_hierarchy(terms, SHOP)

    def get_path(node):
        id = hierarchy.concept_ids.get(node)
        name = f"[{id}]" if id else hierarchy.terms[node].label
        name += "?" * (node >= len(terms) and not id)
        return [*(get_path(hierarchy.parents[node][0]) if hierarchy.parents[node] else ()), name]

    return [" > ".join(get_path(node)) for node in range(len(terms))]


@pytest.mark.parametrize(
    "content",
    [
        "id,label,parent\na,Bikes,\nb,Parts,a\nc,Forks,b\n",
        "ID;Name;Parent ID\n7;Bikes;0\n8;Parts;7\n9;Forks;8\n",
        "label,Parent Category\nBikes,-\nParts,BIKES\nForks,parts\n",
        "label,parent\nBikes,\nParts,Bikes\nForks,Bikes > Parts\n",
        "label,path\nBikes,Bikes\nParts,Bikes > Parts\nForks,Bikes > Parts > Forks\n",
        "label,Category Path\nBikes,\nParts,Bikes\nForks,Bikes/Parts\n",
        "label,breadcrumb\nBikes,/bikes/\nParts,/bikes/parts/\nForks,/bikes/parts/forks/\n",
        "id,label,path\n7,Bikes,7\n8,Parts,7/8\n9,Forks,7/8/9\n",
        "label,Level 1,Level 2\nBikes,,\nParts,Bikes,\nForks,Bikes,Parts\n",
        "label,proposed parent\nBikes,\nParts,Bikes\nForks,Parts\n",
        "id,label,parent\n07,Bikes,\n08,Parts,7.0\n09,Forks,8\n",
        "label,category,subcategory\nBikes,,\nParts,Bikes,\nForks,Bikes,Parts\n",
        "label,category,path\nBikes,,\nParts,Bikes,Bikes\nForks,Bikes,Bikes > Parts\n",
        "label,parent id,parent name\nBikes,,\nParts,1,Bikes\nForks,2,Parts\n",
        "Category,Path\nBikes,Bikes\nParts,Bikes > Parts\nForks,Bikes > Parts > Forks\n",
        (
            "supplier.json",
            '[{"name": "Bikes", "subcategories": '
            '[{"name": "Parts", "subcategories": [{"name": "Forks"}]}]}]',
        ),
        "path\nBikes\nBikes > Parts\nBikes > Parts > Forks\n",
        "id,category\n7,Bikes\n8,Bikes > Parts\n9,Bikes > Parts > Forks\n",
        "Level 1,Level 2,Level 3\nBikes,Parts,Forks\n",
        "Level 1,Level 2,Level 3,Remarks\nBikes,Parts,Forks,seasonal\n",
        "Category,Parent Category,Product Count\nBikes,,9\nParts,Bikes,4\nForks,Parts,2\n",
        ("supplier.txt", "Bikes\nBikes > Parts\nBikes > Parts > Forks\n"),
        ("supplier.txt", "7 - Bikes\n8 - Bikes > Parts\n9 - Bikes > Parts > Forks\n"),
        ("supplier.yaml", "Bikes:\n  Parts:\n    - Forks\n"),
        (
            "supplier.json",
            '[{"name": "Bikes", "children": [{"name": "Parts", "children": [{"name": "Forks"}]}]}]',
        ),
        (
            "supplier.obo",
            "[Term]\nid: S:1\nname: Bikes\n\n[Term]\nid: S:2\nname: Parts\nis_a: S:1\n\n"
            "[Term]\nid: S:3\nname: Forks\nis_a: S:2\n",
        ),
    ],
)
def test_each_layout_gives_the_same_hierarchy(content, write_file):
    name, content = content if isinstance(content, tuple) else ("supplier.csv", content)
    terms = read_terms(write_file(name, content))
    assert list_paths(terms) == ["Bikes", "Bikes > Parts", "Bikes > Parts > Forks"]
    assert not any(has_stated_position(strip_stated_position(term)) for term in terms)


@pytest.mark.parametrize(
    ("reference", "expected_path"),
    [
        ("2", "[2] > Spoons"),
        ("SHOP:3 ! Forks", "[SHOP:3] > Spoons"),
        ("Forks (SHOP:3)", "[SHOP:3] > Spoons"),
        ("kitchen > cutlery", "[2] > Spoons"),
        ("Cutlery", "Cutlery? > Spoons"),  # A label alone may be a homonym.
        ("Home > Tableware", "Home? > Tableware? > Spoons"),
        ("4711", "Spoons"),
        ("OTHER:0042", "Spoons"),
        ("2.0", "[2] > Spoons"),
        ("n/a", "Spoons"),
        ("TBD", "Spoons"),
        ("#REF!", "Spoons"),
        ({"id": 2, "name": "Cutlery"}, "[2] > Spoons"),
        ({"id": 2, "name": "Tableware"}, "Tableware? > Spoons"),
        ("a\ud800b", "a?b? > Spoons"),
        ("Spoons", "Spoons"),
    ],
)
def test_reference_outside_the_batch(reference, expected_path):
    assert list_paths([Term("Spoons", extra={"parent": reference})]) == [expected_path]


@pytest.mark.parametrize(
    "labels",
    [
        ["age > 65", "weight > 2 kg"],
        ["age", "age > 65", "age > 80"],
        ["c.76A > C", "c.76A > T"],
        ["apple", "pear", "type, class", "plum"],
        ["taxonomy", "AC/DC", "TCP/IP"],
    ],
)
def test_list_is_not_mistaken_for_a_taxonomy(labels, write_file):
    terms = read_terms(write_file("terms.txt", "\n".join(labels)))
    assert [term.label for term in terms] == labels


def test_labels_in_two_languages_are_read(write_file):
    [term] = read_terms(write_file("terms.csv", "Name (en),Name (fr)\ntea,thé\n"))
    assert (term.label, term.extra["Name (fr)"]) == ("tea", "thé")


def test_path_list_may_have_mostly_roots(write_file):
    path = write_file("terms.txt", "Golf\nTennis\nBikes\nBikes > Parts\n")
    assert list_paths(read_terms(path)) == ["Golf", "Tennis", "Bikes", "Bikes > Parts"]


def test_table_of_paths_keeps_its_other_columns(write_file):
    path = write_file("terms.csv", "label,stock\nBikes > Parts,3\nBikes > Tyres,4\n")
    stock_by_label = {term.label: term.extra["stock"] for term in read_terms(path)}
    assert stock_by_label == {"Bikes": "", "Parts": "3", "Tyres": "4"}


@pytest.mark.parametrize(
    "extra",
    [
        {"type": "request", "group": "team A"},
        {"category": "New"},
        {"full name": "soup spoons"},
        {"taxonomy": "shop.csv"},
        {"path": "images/spoons.png"},
        {"path": "https://example.org/shop/spoons"},
    ],
)
def test_attributes_are_not_ancestors(extra):
    assert list_paths([Term("Spoons", extra=extra)]) == ["Spoons"]


@pytest.mark.parametrize(("parent_id", "concept_ids"), [("2", []), ("SHOP:3", ["SHOP:3"])])
def test_only_a_global_id_names_a_concept_in_part_of_a_numbered_list(parent_id, concept_ids):
    term = Term("Grips", id="70", extra={"parent": parent_id})
    assert [*resolve_hierarchy([term], SHOP, is_complete=False).concept_ids.values()] == concept_ids


def test_tiers_never_replace_terms_under_an_unknown_heading(write_file):
    with pytest.raises(InputError, match="label"):
        read_terms(write_file("terms.csv", "Bezeichnung,Level 1,Level 2\nForks,Bikes,Parts\n"))


def test_supplier_ids_never_name_concepts():
    terms = [Term("Parts", id="1", extra={"parent": "2"}), Term("Forks", extra={"parent": "1"})]
    released_terms = [release_conflicting_id(term, SHOP) for term in terms]
    assert (released_terms[0].id, released_terms[0].extra["id (input)"]) == ("", "1")
    assert list_paths(terms) == list_paths(released_terms) == ["Parts", "Parts > Forks"]


def test_repeated_label_names_the_nearest_term_above():
    rows = [("Bikes", ""), ("Parts", "Bikes"), ("Golf", ""), ("Parts", "Golf"), ("Grips", "Parts")]
    terms = [Term(label, extra={"parent": parent}) for label, parent in rows]
    assert list_paths(terms)[-1] == "Golf > Parts > Grips"


@pytest.mark.parametrize(
    "terms",
    [
        [{"path": "Bikes"}, {"path": "Bikes > Parts"}],
        [{"Category": "Bikes"}, {"Category": "Bikes", "Subcategory": "Parts"}],
        Taxonomy([Concept("7", "Bikes"), Concept("8", "Parts", "7")]),
    ],
)
def test_hierarchy_in_memory_needs_no_label_column(terms):
    assert list_paths(list(convert_terms(terms))) == ["Bikes", "Bikes > Parts"]


def test_category_never_replaces_terms_under_an_unknown_key():
    with pytest.raises(InputError, match="label"):
        list(convert_terms([{"Product": "Forks", "Category": "Bikes"}]))


def test_ancestor_without_a_row_gets_no_id(write_file):
    terms = read_terms(write_file("terms.csv", "id,path\n7,Bikes\n9,Bikes > Parts > Forks\n"))
    assert [term.id for term in terms] == ["7", "", "9"]
    assert list_paths(terms) == ["Bikes", "Bikes > Parts", "Bikes > Parts > Forks"]


def test_long_path_is_truncated():
    path = " > ".join(f"level {number}" for number in range(5000))
    hierarchy = resolve_hierarchy([Term("leaf", extra={"path": path})], SHOP)
    assert len(hierarchy.terms) == 1 + MAX_PATH_LENGTH


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.text("abcd>| ", max_size=8)), max_size=8))
def test_any_references_give_a_forest_without_cycles(rows):
    terms = [Term(label, extra={"parent": text, "path": text[::-1]}) for label, text in rows]
    parents = resolve_hierarchy(terms, SHOP).parents
    nodes = set(range(len(parents)))
    for _ in parents:
        nodes = {parent for node in nodes for parent in parents[node]}
    assert not nodes
