"""The `classify` command, and its use through `evaluate` and `serve`."""

import json

from tests.support.paths import REPOSITORY_ROOT
from tests.support.servers import Server

SHOP_PATH = REPOSITORY_ROOT / "examples" / "shop.txt"
EXAMPLES = "title,category\nZorvik Classic,Kettles\nZorvik Pro,Kettles\nMalumo Lite,Gloves\n"


def test_service_matches_command(run_command, write_file):
    examples_path = write_file("filed.csv", EXAMPLES)
    items_path = write_file("items.csv", "id,Title,Description\n1,Zorvik Mini,\n2,Aero,A helmet\n")
    arguments = "classify", SHOP_PATH, items_path, "--examples", examples_path
    result = run_command(*arguments, "-o", "-", "--output-format", "jsonl", check=True)
    records = list(map(json.loads, result.stdout.splitlines()))
    assert [record["candidates"][0]["label"] for record in records] == ["Kettles", "Helmets"]
    items = [
        {"id": "1", "title": "Zorvik Mini"},
        {"id": "2", "name": "Aero", "description": "A helmet"},
        {"id": "3", "colour": "red"},
    ]
    with Server("serve", SHOP_PATH, "--examples", examples_path) as server:
        *placements, invalid = server.http.post("/classify", json={"items": items}).json()[
            "placements"
        ]
    assert placements == records
    assert (invalid["id"], invalid["status"]) == ("3", "error")


def test_output_cannot_replace_examples(run_command, write_file):
    path = write_file("filed.csv", EXAMPLES)
    result = run_command("classify", SHOP_PATH, "--item", "Pot", "--examples", path, "-o", path)
    assert "this file is one of the inputs" in result.stderr
    assert path.read_text() == EXAMPLES


def test_evaluate_scores_filed_items(run_command, write_file):
    path = write_file("test.csv", "title,category\nTea kettle 2L,Kettles\nGloves,Gloves\n")
    arguments = "evaluate", SHOP_PATH, "--classify", "--test", path, "--report", "report.html"
    result = json.loads(run_command(*arguments, "--json", check=True).stdout)
    assert (result["method"], result["n"], result["h1"]) == ("classifier", 2, 100)
