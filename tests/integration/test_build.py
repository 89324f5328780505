"""The `build` command, without an LLM and with a mock one."""

import csv
import json

import pytest

import taxograft
from taxograft import Term
from tests.support.llm_server import Reply, build_completion, read_section
from tests.support.review_driver import ReviewDriver

PARENTS = {"Zorvane": "cheese", "goat cheese": "cheese", "cheese": "dairy", "kefir": "dairy"}
PARENTS |= {"wine": "beverage", "red wine": "wine", "tax": "top", "dairy": "top", "beverage": "top"}
LABELS = [label for label in PARENTS if label not in ("dairy", "beverage")]
PROPOSALS = ["dairy", "beverage", "Cheeses", "c2 cheese", "", 7, "x" * 200]
# "beverage" gets only one child, and is dropped.
EXPECTED_PARENTS = {label: PARENTS[label] for label in (*LABELS, "dairy")} | {"wine": "top"}


def create_responder(parents, proposals=()):
    """Return a mock model that gives each label the parent in `parents`, or no answer."""

    def respond(body):
        aliases = {label: alias for alias, label in read_section(body, "batch").items()}
        records = [
            {"term": alias, "parents": {aliases.get(parents[label], parents[label]): 0.95}}
            for alias, label in read_section(body, "terms").items()
            if label in parents
        ]
        if read_section(body, "outline"):
            records = [{"term": label, "definition": "A\ngroup."} for label in proposals]
        return Reply(200, build_completion("\n".join(map(json.dumps, records))))

    return respond


def get_parent_labels(taxonomy):
    return {c.label: ("top", *taxonomy.get_label_path(c.id))[-2] for c in taxonomy.values()}


@pytest.fixture
def build_with_llm(llm_server):
    def build(terms, parents, proposals=(), context=None, **settings):
        llm_server.respond = create_responder(parents, proposals)
        llm = taxograft.LlmSettings(llm_server.model, llm_server.url, context)
        return taxograft.build(terms, llm=llm, **settings)

    return build


def test_output_works_with_place_audit_and_review(run_command, write_file, tmp_path):
    write_file("terms.csv", "id;label\nc1;cheese\nc2;\nc3;goat cheese\nc4;wine\nc5;red wine\n")
    result = run_command("build", "terms.csv", "-o", "built.csv", "--root", "Food")
    assert "line 3: the label is empty" in result.stderr
    assert "Wrote 5 concepts to built.csv" in result.stderr
    taxonomy = taxograft.load(tmp_path / "built.csv")
    assert taxonomy.get_label_path("c3") == ("Food", "cheese", "goat cheese")

    placer = taxograft.Placer(taxonomy)
    assert placer.place(["white wine"])[0].candidates[0].id == "c4"
    assert placer.audit() == []
    driver = ReviewDriver(tmp_path / "built.csv", write_file("new.txt", "white wine\n"))
    assert driver.start_session().find_entry("white wine")
    driver.close()


def test_command_replaces_neither_input_nor_taxonomy_unless_forced(run_command, write_file):
    terms_path = write_file("terms.csv", "label\ntea\n")
    old_path = write_file("old.obo", "[Term]\nid: A:1\nname: old\n")
    assert (
        "one of the inputs" in run_command("build", terms_path, "-o", terms_path, "--force").stderr
    )
    assert "--force" in run_command("build", terms_path, "-o", old_path).stderr
    assert (terms_path.read_text(), list(taxograft.load(old_path))) == ("label\ntea\n", ["A:1"])
    assert run_command("build", "-", "-o", old_path, "--force", input="tea\n").returncode == 0
    assert taxograft.load(old_path).named("tea")


@pytest.mark.parametrize("context", [2048, None])
def test_llm_revises_links_and_adds_used_groups(build_with_llm, context):
    draft = build_with_llm(LABELS, PARENTS, PROPOSALS, context)
    assert get_parent_labels(draft.taxonomy) == EXPECTED_PARENTS
    [proposed] = map(draft.taxonomy.get, draft.proposed_ids)
    assert (proposed.label, proposed.definition) == ("dairy", "A group.")


def test_llm_gets_no_ids_or_columns_and_cannot_change_stated_link(build_with_llm, llm_server):
    terms = [Term("kefir", "Fermented.", id="id-417", extra={"parent": "tax", "price": "9.99"})]
    parents = {"kefir": "cheese", "Zorvane": "cheese"}
    draft = build_with_llm(
        [*terms, "tax", "cheese", "Zorvane"], parents, names_only=True, propose_groups=False
    )
    assert get_parent_labels(draft.taxonomy).items() >= {("kefir", "tax"), ("Zorvane", "cheese")}
    sent = json.dumps(llm_server.bodies)
    assert not any(text in sent for text in ("id-417", "9.99", "Fermented", "<outline>"))


def test_invalid_answers_and_cycles_leave_valid_taxonomy(build_with_llm):
    parents = {"goat cheese": "n99", "red wine": "red wine", "tax": "kefir", "kefir": "tax"}
    draft = build_with_llm(LABELS, parents)
    actual = get_parent_labels(draft.taxonomy)
    assert (actual["goat cheese"], actual["red wine"]) == ("cheese", "wine")
    assert sorted([actual["tax"], actual["kefir"]]) in (["kefir", "top"], ["tax", "top"])
    assert "no LLM answer" in draft.notes[draft.taxonomy.named("goat cheese")[0]]


def test_llm_that_contradicts_clear_links_is_ignored(build_with_llm):
    kinds = [
        "red",
        "white",
        "sweet",
        "dry",
        "cheap",
        "old",
        "new",
        "local",
        "French",
        "Greek",
        "Swiss",
        "fine",
    ]
    terms = [Term(f"{k} {g}", f"A {g} that is {k}.") for k in kinds for g in ("wine", "cheese")]
    terms += map(Term, ["wine", "cheese", "tax"])
    draft = build_with_llm(terms, dict.fromkeys((t.label for t in terms), "junk"), ["junk"])
    assert dict(draft.taxonomy) == dict(taxograft.build(terms).taxonomy)


def test_batch_files_give_same_result(run_command, write_file, llm_server, tmp_path):
    command = ["build", write_file("terms.txt", "\n".join(LABELS)), "-o", "built.csv"]
    command += ["--llm", llm_server.model, "--llm-export", "requests.jsonl"]
    respond, import_arguments = create_responder(PARENTS, PROPOSALS), []
    for _ in range(2):
        assert "will be written once" in run_command(*command, *import_arguments).stderr
        request = json.loads((tmp_path / "requests.jsonl").read_text("utf-8"))
        response = {"status_code": 200, "body": respond(request["body"]).body}
        record = {"custom_id": request["custom_id"], "response": response}
        import_arguments = ["--llm-import", write_file("responses.jsonl", json.dumps(record))]
    assert "1 proposed by the LLM" in run_command(*command, *import_arguments).stderr
    assert get_parent_labels(taxograft.load(tmp_path / "built.csv")) == EXPECTED_PARENTS
    rows = csv.DictReader((tmp_path / "built.csv").read_text("utf-8").splitlines())
    assert {r["label"]: r["origin"] for r in rows if r["origin"]} == {
        "dairy": "proposed by the LLM"
    }
