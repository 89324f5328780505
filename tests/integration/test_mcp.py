"""`taxograft mcp`, through the SDK's client. Most tests share one server, and reset its file."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

import taxograft
from taxograft.mcp.results import MAX_PAGE_CHARACTERS
from taxograft.mcp.snapshots import MAX_STARTUP_READ_BYTES, SnapshotLoader
from tests.support.mcp_client import open_mcp_session
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import start_process

READ_ONLY_TOOLS = {
    "place_terms",
    "classify_items",
    "search_concepts",
    "get_concept",
    "get_subtree",
    "audit_taxonomy",
    "preview_changes",
}
NESTED_TERMS = [
    {"label": "kombucha", "definition": "A fermented sweet tea.", "synonyms": ["tea fungus"]},
    {"label": "ginger kombucha", "definition": "A kombucha flavoured with ginger."},
]
NEW_TERM_CHANGE = {"label": "honey wine", "parents": ["D01"]}


@pytest.fixture(scope="module")
def served_path(tmp_path_factory, drinks_path):
    path = tmp_path_factory.mktemp("mcp") / "drinks.csv"
    path.write_bytes(drinks_path.read_bytes())
    return path


@pytest.fixture(scope="module")
def shared_session(served_path):
    with open_mcp_session(served_path, "--allow-write") as session:
        yield session


@pytest.fixture
def session(shared_session, served_path, drinks_path):
    served_path.write_bytes(drinks_path.read_bytes())
    return shared_session


def append_rows(path, *rows):
    path.write_text(path.read_text("utf-8") + "".join(f"{row}\n" for row in rows), "utf-8")


def collect_pages(session, name, key, **arguments):
    pages = [session.call_tool(name, **arguments)]
    while offset := pages[-1].get("next_offset"):
        pages.append(session.call_tool(name, **arguments, offset=offset))
    assert len(pages) > 1
    items = [item for page in pages for item in page[key]]
    assert {page["total"] for page in pages} == {len(items)}
    return items


def place_for_ids(session, terms):
    return [p["id"] for p in session.call_tool("place_terms", terms=terms)["placements"]]


def write_changes(session, *changes):
    preview = session.call_tool("preview_changes", changes=list(changes))
    return session.call_tool("apply_changes", preview_id=preview["preview_id"])


def send_initialize_request(process):
    client = {"name": "test", "version": "1"}
    parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}
    print(json.dumps(request), file=process.stdin, flush=True)


def get_label_path(path, label):
    taxonomy = taxograft.load(path)
    (id,) = taxonomy.named(label)
    return taxonomy.get_label_path(id)


def test_only_apply_changes_is_annotated_as_writing(session):
    tools = session.list_tools()
    assert tools.keys() == READ_ONLY_TOOLS | {"apply_changes"}
    assert {name for name, t in tools.items() if t.annotations.read_only_hint} == READ_ONLY_TOOLS
    assert all(tool.description and tool.output_schema for tool in tools.values())


def test_classify_items_ranks_leaves(session):
    items = ["Brenna Ristretto 60ml", {"title": "Velora No. 5", "description": "A cappuccino."}]
    placements = collect_pages(session, "classify_items", "placements", items=items, limit=1)
    assert [p["candidates"][0]["label"] for p in placements] == ["ristretto", "cappuccino"]


def test_documented_request_succeeds(drinks_path, tmp_path):
    page = (REPOSITORY_ROOT / "docs" / "mcp.md").read_text("utf-8")
    calls = re.findall(r"(?ms)^→ (\w+) (.*?)^← (.*?)^```", page)
    (path := tmp_path / "drinks.csv").write_bytes(drinks_path.read_bytes())
    result = {}
    with open_mcp_session(path, "--allow-write", mode="legacy") as session:
        for name, argument_text, documented_text in calls:
            arguments = json.loads(argument_text)
            if "preview_id" in arguments:
                arguments["preview_id"] = result["preview_id"]
            result = session.call_tool(name, **arguments)
            for pair in re.findall(r'"(?:id|label|status)": "[^"]*"', documented_text):
                assert pair in json.dumps(result)
    assert get_label_path(path, "ginger kombucha") == (
        "drink",
        "tea",
        "kombucha",
        "ginger kombucha",
    )


def test_placements_equal_python_api(session, placer):
    labels = ["pear juice", "latte", "oolong"]
    placements = session.call_tool("place_terms", terms=labels, top=3)["placements"]
    for actual, expected in zip(placements, placer.place(labels, 3), strict=True):
        assert (actual["label"], actual["status"]) == (expected.label, expected.status)
        assert [(c["id"], tuple(c["path"])) for c in actual["candidates"]] == [
            (c.id, c.path) for c in expected.candidates
        ]
    assert placements[1]["matches"][0]["id"] == "D08"


def test_proposed_parent_is_context(session):
    terms = [{"label": "Zorblat", "parent": "D44"}]
    [placement] = session.call_tool("place_terms", terms=terms)["placements"]
    assert placement["candidates"][0]["id"] == "D44"
    change = {"id": placement["id"], "parents": ["D44"]}
    assert "Zorblat,D44" in str(session.call_tool("preview_changes", changes=[change]))


def test_invalid_term_does_not_fail_batch(session):
    terms = [3, {"label": "mocha", "colour": "brown"}, "", "oolong"]
    placements = session.call_tool("place_terms", terms=terms)["placements"]
    assert [p["status"] == "error" for p in placements] == [True, True, True, False]
    assert "colour" in placements[1]["error"]
    change = {"id": placements[1]["id"], "parents": ["D06"]}
    assert "place_terms rejected" in session.get_error("preview_changes", changes=[change])


def test_long_batch_is_paged_by_size(session):
    labels = [f"tea number {number}" for number in range(60)]
    pages = [session.call_tool("place_terms", terms=labels, nest=False)]
    while offset := pages[-1].get("next_offset"):
        pages.append(
            session.call_tool("place_terms", batch_id=pages[-1]["batch_id"], offset=offset)
        )
    assert len(pages) > 1
    assert [p["label"] for page in pages for p in page["placements"]] == labels
    page_sizes = [len(json.dumps(page, separators=(",", ":"))) for page in pages]
    assert max(page_sizes) < MAX_PAGE_CHARACTERS + 200


def test_search_and_subtree_pages_are_complete(session, drinks_taxonomy):
    matches = collect_pages(session, "search_concepts", "concepts", query="TEA", limit=2)
    assert [concept["label"] for concept in matches] == ["tea", "black tea", "green tea"]
    nodes = collect_pages(session, "get_subtree", "concepts", depth=99, limit=20)
    assert {node["id"] for node in nodes} == set(drinks_taxonomy)
    nodes = session.call_tool("get_subtree", concept="tea")["concepts"]
    assert [(n["label"], n["depth"], n["child_count"]) for n in nodes] == [
        ("tea", 0, 2),
        ("green tea", 1, 2),
        ("black tea", 1, 2),
    ]


@pytest.mark.parametrize("reference", ["D08", "d08", " Latte ", "milk coffee > latte"])
def test_concept_is_found_by_id_label_or_path(session, reference):
    concept = session.call_tool("get_concept", concept=reference)
    assert (concept["id"], concept["synonyms"]) == ("D08", ["caffè latte"])
    assert concept["parents"] == [{"id": "D06", "label": "milk coffee"}]


def test_ambiguous_label_lists_choices(session, served_path):
    append_rows(served_path, "D90,latte,D13,,")
    message = session.get_error("get_concept", concept="latte")
    assert "D08 (under milk coffee) or D90 (under tea)" in message
    change = {"label": "iced latte", "parents": ["latte"]}
    assert "ambiguous" in session.get_error("preview_changes", changes=[change])


@pytest.mark.parametrize(
    ("name", "arguments", "expected_message"),
    [
        ("get_concept", {"concept": "soda"}, "soft drink (D29)"),
        ("get_subtree", {"concept": "zebra"}, "search_concepts"),
        ("search_concepts", {"query": " "}, "Invalid argument query"),
        ("place_terms", {}, "Pass either terms"),
        ("place_terms", {"terms": ["a"] * 10_001}, "at most 10000 items"),
        ("place_terms", {"terms": ["a"], "top": 101}, "Invalid argument top"),
        ("place_terms", {"batch_id": "0"}, "Pass the terms again"),
        ("preview_changes", {"changes": [{"label": "a"}]}, "changes.0.parents: Field required"),
        ("preview_changes", {"changes": [{"label": "a", "parents": [""]}]}, "changes.0.parents.0"),
        ("preview_changes", {"changes": [{"id": "new:0", "parents": []}]}, "give a label"),
        ("preview_changes", {"changes": [{"label": "a", "parents": ["D99"]}]}, "'D99' is unknown"),
        (
            "preview_changes",
            {"changes": [NEW_TERM_CHANGE, {"action": "move", "id": "D13", "parents": ["sencha"]}]},
            "row 2: that makes a cycle",
        ),
        (
            "preview_changes",
            {"changes": [NEW_TERM_CHANGE], "output": "a.csv"},
            "no argument 'output'",
        ),
        ("apply_changes", {"preview_id": "0"}, "Call preview_changes again"),
    ],
)
def test_error_names_remedy(session, name, arguments, expected_message):
    assert expected_message in session.get_error(name, **arguments)


def test_audit_filters_findings_of_current_file(session, served_path):
    assert session.call_tool("audit_taxonomy", kind="duplicate")["total"] == 0
    append_rows(served_path, "D90,carrot juice,D27,,The juice of raw carrots.")
    (finding,) = session.call_tool("audit_taxonomy", kind="duplicate", concept="juice")["findings"]
    assert {finding["id"], finding["matches"][0]["id"]} == {"D28", "D90"}
    assert session.call_tool("audit_taxonomy", kind="duplicate", concept="tea")["total"] == 0


def test_nested_terms_are_written_as_by_apply(session, served_path, drinks_path):
    parent, child = session.call_tool("place_terms", terms=NESTED_TERMS)["placements"]
    assert child["candidates"][0]["id"] == parent["id"]
    changes = [
        {"id": child["id"], "parents": [parent["id"]]},
        {"id": parent["id"], "parents": ["tea"]},
        {"action": "synonym", "label": "cuppa", "parents": ["tea"]},
        {"action": "move", "label": "herbal infusion", "parents": ["tea"]},
    ]
    decisions = [
        taxograft.Decision(**NESTED_TERMS[1], parents="kombucha"),
        taxograft.Decision(**NESTED_TERMS[0], parents="tea"),
        *(taxograft.Decision(**change) for change in changes[2:]),
    ]
    expected = taxograft.apply(served_path, decisions)
    preview = session.call_tool("preview_changes", changes=changes)
    assert preview["diff"] == expected.diff
    assert served_path.read_bytes() == drinks_path.read_bytes()
    summary = session.call_tool("apply_changes", preview_id=preview["preview_id"])
    assert served_path.read_bytes() == expected.content
    assert tuple(concept["id"] for concept in summary["concepts"]) == expected.ids
    assert "already applied" in session.get_error("apply_changes", preview_id=preview["preview_id"])
    (placement,) = session.call_tool("place_terms", terms=["kombucha"])["placements"]
    assert placement["matches"][0]["id"] == expected.ids[1]


def test_new_parent_is_linked_across_calls(session, served_path, drinks_path):
    (parent_id,), (child_id,) = (place_for_ids(session, [term]) for term in NESTED_TERMS)
    child_change = {"id": child_id, "parents": [parent_id]}
    assert "'kombucha', which is not in changes" in session.get_error(
        "preview_changes", changes=[child_change]
    )
    parent_change = {"label": "kombucha", "parents": ["tea"]}
    preview = session.call_tool("preview_changes", changes=[child_change, parent_change])
    assert preview["summary"]["concepts"][0]["parents"][0]["label"] == "kombucha"
    write_changes(session, {"id": parent_id, "parents": ["tea"]})
    write_changes(session, child_change)
    assert get_label_path(served_path, "ginger kombucha")[-2] == "kombucha"
    counts = write_changes(session, {"id": parent_id, "parents": ["soft drink"]})["counts"]
    assert (counts["concepts"], counts["parents"]) == (0, 1)
    # After a revert, another concept has the id that the parent was given.
    served_path.write_bytes(drinks_path.read_bytes())
    write_changes(session, NEW_TERM_CHANGE)
    assert "not in changes" in session.get_error("preview_changes", changes=[child_change])


def test_reused_id_does_not_inherit_definition(session):
    (id,) = place_for_ids(session, NESTED_TERMS[:1])
    diff = session.call_tool("preview_changes", changes=[NEW_TERM_CHANGE | {"id": id}])["diff"]
    assert "+D47,honey wine,D01,,\n" in diff


def test_long_diff_is_paged(session, served_path):
    changes = [
        NEW_TERM_CHANGE | {"label": f"mead {n}", "definition": "sweet " * 3000} for n in range(3)
    ]
    pages = [session.call_tool("preview_changes", changes=changes)]
    while offset := pages[-1].get("next_offset"):
        preview_id = pages[0]["preview_id"]
        pages.append(session.call_tool("preview_changes", preview_id=preview_id, offset=offset))
    expected = taxograft.apply(served_path, [taxograft.Decision(**change) for change in changes])
    assert len(pages) == 3
    assert "".join(page["diff"] for page in pages) == expected.diff


def test_apply_refuses_file_changed_since_preview(session, served_path):
    preview_id = session.call_tool("preview_changes", changes=[NEW_TERM_CHANGE])["preview_id"]
    append_rows(served_path, "D47,cocoa,D01,,")
    content = served_path.read_bytes()
    assert "changed since this preview" in session.get_error("apply_changes", preview_id=preview_id)
    assert served_path.read_bytes() == content
    served_path.unlink()
    assert "nothing was written" in session.get_error("apply_changes", preview_id=preview_id)
    assert not served_path.exists()


def test_concurrent_calls_write_one_preview(session, served_path):
    changes = [NEW_TERM_CHANGE | {"label": label} for label in ("cocoa", "kefir", "ayran")]
    previews = [session.call_tool("preview_changes", changes=[change]) for change in changes]
    labels = [f"tea number {number}" for number in range(50)]
    placing = [session.start_call("place_terms", terms=[label]) for label in labels]
    applying = [session.start_call("apply_changes", preview_id=p["preview_id"]) for p in previews]
    is_applied = [not future.result().is_error for future in applying]
    taxonomy = taxograft.load(served_path)
    assert [bool(taxonomy.named(change["label"])) for change in changes] == is_applied
    assert sum(is_applied) == 1
    placements = [future.result().structured_content["placements"][0] for future in placing]
    assert [placement["label"] for placement in placements] == labels
    assert len({placement["id"] for placement in placements}) == len(labels)


def test_edit_with_same_size_and_mtime_is_reloaded(session, served_path):
    session.call_tool("get_concept", concept="sencha")
    old_stat = served_path.stat()
    served_path.write_bytes(served_path.read_bytes().replace(b"sencha", b"bancha"))
    os.utime(served_path, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    assert session.call_tool("get_concept", concept="D15")["label"] == "bancha"


@pytest.mark.parametrize("content", [None, b"", b"\x00\x01\x02"])
def test_broken_file_is_error_until_restored(session, served_path, drinks_path, content):
    served_path.unlink() if content is None else served_path.write_bytes(content)
    for name, arguments in [
        ("get_subtree", {}),
        ("place_terms", {"terms": ["mocha"]}),
        ("preview_changes", {"changes": [NEW_TERM_CHANGE]}),
    ]:
        assert re.search("drinks.csv.*Repair or restore", session.get_error(name, **arguments))
    served_path.write_bytes(drinks_path.read_bytes())
    assert session.call_tool("get_concept", concept="tea")["id"] == "D13"


def test_read_only_server_honours_options_without_model(obo_path):
    options = "--branch", "coffee", "--id-range", "5000-5999", "--contributor", "A. Curator"
    with open_mcp_session(obo_path, *options, "--model", "absent-model") as session:
        assert session.list_tools().keys() == READ_ONLY_TOOLS
        assert session.call_tool("get_subtree")["concepts"][0]["label"] == "coffee"
        assert session.call_tool("get_concept", concept="mead")["retired"]
        assert "retired" in session.get_error("get_subtree", concept="mead")
        change = {"label": "mocha", "parents": ["latte"]}
        preview = session.call_tool("preview_changes", changes=[change])
        assert "+id: D:0005000" in preview["diff"]
        assert "A. Curator" in preview["diff"]
        message = session.get_error("preview_changes", changes=[change | {"parents": ["tea"]}])
        assert "outside the branch" in message
        message = session.get_error("apply_changes", preview_id=preview["preview_id"])
        assert "--allow-write" in message
        assert "absent-model" in session.get_error("place_terms", terms=["mocha"])


def test_saved_model_follows_changes(placer, drinks_path, write_file, tmp_path):
    placer.save(tmp_path / "model")
    path = write_file("drinks.csv", drinks_path.read_bytes())
    with open_mcp_session(path, "--model", tmp_path / "model") as session:
        append_rows(path, "D47,kombucha,D13,,A fermented sweet tea.")
        (placement,) = session.call_tool("place_terms", terms=NESTED_TERMS[1:])["placements"]
    assert placement["candidates"][0]["id"] == "D47"


@pytest.mark.parametrize("signal_number", [None, signal.SIGINT, signal.SIGTERM])
def test_stdout_has_only_protocol_until_exit(write_file, signal_number):
    # Reading this encoding logs a notice.
    path = write_file("d.txt", "boisson > café crème\nboisson > thé glacé\n".encode("cp1252"))
    with start_process("mcp", path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        send_initialize_request(process)
        assert json.loads(process.stdout.readline())["result"]["serverInfo"]["name"] == "taxograft"
        process.send_signal(signal_number) if signal_number else process.stdin.close()
        assert process.wait(60) == -(signal_number or 0)
        assert process.stdout.read() == ""
        assert "is read as" in process.stderr.read()


@pytest.mark.parametrize(
    ("path", "expected_message"), [("absent.csv", "cannot be read"), ("/dev/stdin", "a pipe")]
)
def test_unreadable_taxonomy_stops_at_startup(run_command, path, expected_message):
    result = run_command("mcp", path, input="")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: {path}: {expected_message}")


def test_disconnected_client_causes_no_traceback(drinks_path):
    with start_process(
        "mcp", drinks_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.close()
        send_initialize_request(process)
        process.stdin.close()
        assert process.wait(60) == 0
        assert "Traceback" not in process.stderr.read()


def test_only_small_file_is_parsed_at_startup(write_file):
    with pytest.raises(taxograft.InputError, match="empty"):
        SnapshotLoader(write_file("small.csv", " "), {})
    loader = SnapshotLoader(write_file("large.csv", " " * (MAX_STARTUP_READ_BYTES + 1)), {})
    with pytest.raises(taxograft.TaxograftError, match="empty"):
        loader.load_snapshot()


def test_changed_import_is_reloaded(write_file):
    stanza = "[Term]\nid: D:{}\nname: {}\n"
    write_file("part.obo", stanza.format(2, "tea"))
    loader = SnapshotLoader(
        write_file("d.obo", "import: part.obo\n\n" + stanza.format(1, "ale")), {}
    )
    assert loader.load_snapshot() is loader.load_snapshot()
    write_file("part.obo", stanza.format(2, "green tea"))
    assert loader.load_snapshot().find_concept("D:2").label == "green tea"


def test_new_file_in_directory_is_loaded(write_file, tmp_path):
    write_file("a.yml", "- {id: 1, name: drink}\n- {id: 2, name: tea, parent: 1}\n")
    loader = SnapshotLoader(str(tmp_path), {})
    write_file("b.yml", "- {id: 3, name: sencha, parent: 2}\n")
    assert loader.load_snapshot().find_concept("sencha").parents == ("2",)


def test_missing_extra_names_remedy(drinks_path):
    script = "import sys; sys.modules['mcp'] = None; from taxograft.cli import main; main()"
    command = [sys.executable, "-c", script, "mcp", drinks_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert 'pip install ".[mcp]"' in result.stderr


def test_change_writes_properties_and_updates_concept(session, served_path):
    served_path.write_text("id,label,parents,label@fr\nD01,drink,,\nD02,tea,D01,thé\n", "utf-8")
    addition = {**NEW_TERM_CHANGE, "properties": {"label@fr": ["hydromel"]}}
    update = {
        "action": "update",
        "id": "D01",
        "parents": [],
        "properties": {"label_fr": ["boisson"]},
    }
    assert write_changes(session, addition, update)["counts"]["details"] == 1
    assert session.call_tool("get_concept", concept="honey wine")["translations"] == ["hydromel@fr"]
    assert session.call_tool("search_concepts", query="boisson")["concepts"][0]["id"] == "D01"
