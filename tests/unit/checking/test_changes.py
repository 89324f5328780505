import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft import CheckReport, Concept, Taxonomy
from taxograft.checking.changes import Change, compare_taxonomies
from taxograft.checking.diagnostics import Diagnostic
from taxograft.checking.markdown import MAX_COMMENT_BYTES, format_markdown
from tests.support.paths import REPOSITORY_ROOT
from tests.support.samples import read_sample

SHOP = (REPOSITORY_ROOT / "examples" / "shop.txt").read_text("utf-8")


def summarize_changes(changes):
    return [(change.kind, change.label or change.old_label) for change in changes]


def test_changes_are_matched_by_stored_id():
    old = [Concept("1", "a"), *(Concept(id, id, "1") for id in "bcdef")]
    new = [
        *old[:2],
        Concept("c", "C", "b"),
        Concept("d", "d", "1", definition="new"),
        Concept("e", "e", retired=True),
        Concept("g", "f", "X:1"),
        Concept("h", "h", imported_from="other.obo"),
    ]
    assert compare_taxonomies(Taxonomy(old), Taxonomy(new), True) == [
        Change("moved", "c", "C", (("a", "b"),), "c", "c", (("a",),)),
        Change("renamed", "c", "C", (("a", "b"),), "c", "c", (("a",),)),
        Change("edited", "d", "d", (("a",),), "d", "d", (("a",),)),
        Change("added", "g", "f", (("X:1",),)),
        Change("retired", old_id="e", old_label="e", old_parents=(("a",),)),
        Change("removed", old_id="f", old_label="f", old_parents=(("a",),)),
    ]


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected"),
    [
        ("Camping", "Outdoors", [("renamed", "Outdoors")]),
        ("Camping > Cooking", "Cycling > Cooking", [("moved", "Cooking")]),
        ("Camping > Cooking", "Cycling > Meals", [("moved", "Meals"), ("renamed", "Meals")]),
        ("Clothing > Helmets", "Bikes > Helmets", [("moved", "Helmets")]),
        ("Kettles", "Tea Kettles", [("renamed", "Tea Kettles")]),
        ("Kettles", "Pans", [("added", "Pans"), ("removed", "Kettles")]),
    ],
)
def test_changed_path_does_not_change_descendants(old_text, new_text, expected):
    old, new = (read_sample("t.txt", text) for text in (SHOP, SHOP.replace(old_text, new_text)))
    assert summarize_changes(compare_taxonomies(old, new, False)) == expected


PATHS = st.lists(st.lists(st.sampled_from(["tea", "teas", "bun"]), min_size=1, max_size=3))


def build_path_taxonomy(paths):
    prefixes = {tuple(path[:length]) for path in paths for length in range(1, len(path) + 1)}
    return Taxonomy(Concept("/".join(p), p[-1], "/".join(p[:-1])) for p in sorted(prefixes))


@given(PATHS.map(build_path_taxonomy), PATHS.map(build_path_taxonomy))
def test_additions_and_removals_account_for_size(old, new):
    kinds = [change.kind for change in compare_taxonomies(old, new, False)]
    assert len(old) + kinds.count("added") - kinds.count("removed") == len(new)
    assert compare_taxonomies(new, new, False) == []


def test_markdown_escapes_users_text():
    text = "@team <img src=x> a|b"
    report = CheckReport(
        text,
        errors=(Diagnostic("error", "cycle", text, text, text, 1),),
        since=text,
        changes=(
            Change("renamed", f"{text}1", text, old_label=text),
            Change("added", "1", "a", ((text,),)),
        ),
        note=text,
    )
    markdown = report.to_markdown()
    assert markdown.count(r"@&#8203;team &lt;img src=x&gt; a\|b") == markdown.count("team") == 9


@pytest.mark.parametrize("report_count", [1, 2000])
def test_markdown_fits_comment_and_counts_omissions(report_count):
    changes = (Change("added", "é" * 999, "@" * 999, (("<" * 999,) * 2,)),) * 300
    error = Diagnostic("error", "cycle", "1", "1 is its own ancestor", "broken.csv", 2)
    reports = [CheckReport("t.csv", 300, since="main", changes=changes)] * report_count
    markdown = format_markdown([*reports, CheckReport("broken.csv", errors=(error,))])
    assert len(markdown.encode()) <= MAX_COMMENT_BYTES
    assert "Errors (1)" in markdown and "Added (300)" in markdown and " more" in markdown
