"""Smoke test of the real commands, which .ci/lowest-versions runs on the oldest dependencies.

The file name keeps it out of the default run, whose tests cover the same commands in depth.
"""

import csv
import json

import openpyxl
import pytest

import taxograft
from tests.support.samples import EXPECTED_EDGES, SAMPLES, get_label_edges
from tests.support.servers import Server

TERMS_CSV = "label,definition\npear juice,The juice of pears.\n"


@pytest.fixture
def taxonomy_path(write_file, drinks_path):
    return write_file("drinks.csv", drinks_path.read_bytes())


def get_parent_label(taxonomy_path, label):
    return dict(get_label_edges(taxograft.load(taxonomy_path)))[label]


def accept_first_row(path):
    if path.suffix == ".xlsx":
        workbook = openpyxl.load_workbook(path)
        column_index = [cell.value for cell in workbook.active[1]].index("action")
        workbook.active[2][column_index].value = "add"
        workbook.save(path)
    else:
        header, row = csv.reader(path.read_text("utf-8-sig").splitlines())
        row[header.index("action")] = "add"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, row])


@pytest.mark.parametrize(
    "arguments", [["--help"], ["--version"], ["place", "--help"], ["serve", "--help"]], ids=" ".join
)
def test_help_and_version_print_output(run_command, arguments):
    result = run_command(*arguments)
    assert result.returncode == 0 and result.stdout, result.stderr


@pytest.mark.parametrize("output_name", ["placements.csv", "placements.xlsx"])
def test_place_output_is_accepted_by_apply(run_command, write_file, taxonomy_path, output_name):
    # The XLSX run reads the cache entries that the CSV run wrote.
    result = run_command(
        "place", taxonomy_path, write_file("terms.csv", TERMS_CSV), "-o", output_name
    )
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    accept_first_row(taxonomy_path.with_name(output_name))
    result = run_command("apply", taxonomy_path, output_name, "-o", "revised.csv")
    assert result.returncode == 0, result.stderr
    assert get_parent_label(taxonomy_path.with_name("revised.csv"), "pear juice") == "fruit juice"


def test_place_loads_trained_model(run_command, write_file, taxonomy_path):
    result = run_command("train", taxonomy_path, "-o", "model")
    assert result.returncode == 0, result.stderr
    result = run_command(
        "place", taxonomy_path, write_file("terms.csv", TERMS_CSV), "--model", "model"
    )
    assert "fruit juice" in result.stdout, result.stderr


@pytest.mark.parametrize(
    "filename",
    ["skos.ttl", "skos.nt", "skos.rdf", "skos.jsonld", "lmf.xml", "nested.yaml", "parents.xlsx"],
)
def test_library_backed_format_round_trips(write_file, filename):
    path = write_file(filename, SAMPLES[filename])
    taxograft.apply(path, [taxograft.Decision("mocha", "coffee")]).save(path)
    assert get_label_edges(taxograft.load(path)) == {*EXPECTED_EDGES, ("mocha", "coffee")}


def test_load_detects_legacy_encoding(write_file):
    outline = "напитки\n\tгорячие напитки\n\t\tчёрный кофе\n\t\tзелёный чай\n"
    path = write_file("ru.txt", outline.encode("cp1251"))
    assert get_parent_label(path, "зелёный чай") == "горячие напитки"


def test_serve_places_and_reconciles_terms(taxonomy_path):
    with Server("serve", taxonomy_path) as server:
        response = server.http.post("/place", json={"terms": ["pear juice", None]})
        valid_result, invalid_result = response.json()["placements"]
        assert valid_result["candidates"][0]["label"] == "fruit juice"
        assert invalid_result["status"] == "error"
        query = {"query": "pear juice", "properties": [{"pid": "synonyms", "v": [7]}]}
        queries = json.dumps({"q0": query, "q1": {"query": "\ud800"}})
        responses = server.http.post("/reconcile", data={"queries": queries}).json()
        assert responses["q0"]["result"][0]["name"] == "fruit juice"
        assert "result" not in responses["q1"]
        assert "/place" in server.http.get("/openapi.json").json()["paths"]


def test_review_saves_decision(write_file, taxonomy_path):
    with Server("review", taxonomy_path, write_file("terms.csv", TERMS_CSV)) as server:
        http = server.http
        assert http.get("/").is_success and http.get("/api/review").is_success
        version = http.get("/api/term", params={"id": "new:1"}).json()["version"]
        choice = {"id": "new:1", "version": version, "action": "add", "parents": ["D13"]}
        http.post("/api/decide", json={"choices": [choice]}).raise_for_status()
        preview_key = http.get("/api/preview").json()["key"]
        http.post("/api/save", json={"key": preview_key}).raise_for_status()
    assert get_parent_label(taxonomy_path, "pear juice") == "tea"
