"""`--llm` through the commands: batch files, a mock endpoint, and a real server on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading

import httpx
import pytest

import taxograft
from taxograft.llm import prompts
from tests.support.llm_server import ScriptedModel, build_error
from tests.support.processes import start_process, wait_until
from tests.support.review_driver import ReviewDriver
from tests.support.servers import Server

ANSWERS = {"Zubrowka": "vodka", "vodka": "spirit", "flat white": "milk coffee"}


@pytest.fixture
def terms_path(write_file, llm_server, drinks_taxonomy):
    llm_server.respond = ScriptedModel(drinks_taxonomy, ANSWERS)
    return write_file("terms.txt", "\n".join(ANSWERS))


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def get_parent_labels(records):
    return {record["label"]: record["candidates"][0]["label"] for record in records}


def test_batch_files_replace_endpoint(run_command, drinks_path, terms_path, llm_server, tmp_path):
    command = ["place", drinks_path, terms_path, "-o", "out.jsonl", "--llm", llm_server.model]
    command += ["--llm-url", llm_server.url, "--llm-export", "requests.jsonl"]
    assert "Sent nothing. Wrote 2 unanswered" in run_command(*command).stderr
    assert all("no response yet" in r["llm_note"] for r in read_json_lines(tmp_path / "out.jsonl"))
    requests = read_json_lines(tmp_path / "requests.jsonl")
    assert {(r["method"], r["url"]) for r in requests} == {("POST", "/v1/chat/completions")}

    # Each run imports one more response, and exports what is still unanswered.
    for count, request in enumerate(requests, 1):
        response = {"status_code": 200, "body": llm_server.respond(request["body"]).body}
        lines = [
            {"custom_id": "other", "response": None, "error": {"code": "batch_expired"}},
            {"custom_id": request["custom_id"], "response": response, "error": None},
        ]
        (tmp_path / "responses.jsonl").write_text(
            "\r\n\r\n".join(map(json.dumps, lines)), "utf-8-sig"
        )
        assert run_command(*command, "--llm-import", "responses.jsonl").returncode == 0
        assert read_json_lines(tmp_path / "requests.jsonl") == requests[count:]
    assert get_parent_labels(read_json_lines(tmp_path / "out.jsonl")) == ANSWERS
    assert not llm_server.bodies


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--llm-url http://localhost:1", "--llm-url needs --llm"),
        ("--llm m --llm-import requests.jsonl", "line 1: this line has no response"),
        ("--llm m --llm-import terms.txt", "line 1: this is not a response"),
        ("--llm m --llm-export terms.txt", "one of the inputs"),
        ("--llm m --llm-export out.csv -o out.csv", "also the LLM's batch file"),
        ("--llm m --llm-export r.jsonl --method nearest-concept", "needs the default method"),
    ],
)
def test_invalid_options_are_explained(
    run_command, drinks_path, terms_path, write_file, arguments, message
):
    write_file("requests.jsonl", '{"custom_id": "a", "method": "POST", "body": {}}')
    result = run_command("place", drinks_path, terms_path, *arguments.split())
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


def test_interrupt_does_not_wait_for_open_request(drinks_path, terms_path, llm_server):
    release_event, model = threading.Event(), llm_server.respond
    llm_server.respond = lambda body: release_event.wait(300) and model(body)
    process = start_process(
        "place", drinks_path, terms_path, "--llm", llm_server.model, "--llm-url", llm_server.url
    )
    wait_until(lambda: llm_server.bodies, process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    release_event.set()


def test_serve_measures_trust_once(drinks_path, terms_path, llm_server):
    with Server(
        "serve", drinks_path, "--llm", llm_server.model, "--llm-url", llm_server.url
    ) as server:
        assert len(llm_server.bodies) == 2
        response = server.http.post("/place", json={"terms": list(ANSWERS)})
        assert get_parent_labels(response.json()["placements"]) == ANSWERS
        response = server.http.post("/place", json={"terms": ["porter"]})
        assert "no valid answer" in response.json()["placements"][0]["llm_note"]
        assert len(llm_server.bodies) == 4

        llm_server.respond = lambda _: build_error(401)
        response = server.http.post("/place", json={"terms": ["oolong"]})
        assert (response.status_code, response.json()["status"]) == (502, "error")


def test_review_asks_once_and_keeps_answers(
    drinks_path, terms_path, llm_server, write_file, encoder, monkeypatch
):
    def record_terms(placer, terms, top, nest=True):
        nested_labels.extend(term.label for term in terms if nest)
        return place(placer, terms, top, nest=nest)

    nested_labels, place = [], taxograft.Placer.place
    monkeypatch.setattr(taxograft.Placer, "place", record_terms)
    llm = taxograft.LlmSettings(llm_server.model, llm_server.url)
    taxonomy_path = write_file("drinks.csv", drinks_path.read_bytes())
    driver = ReviewDriver(
        taxonomy_path, terms_path, placer_options={"encoder": encoder, "llm": llm}
    )
    driver.start_session()
    assert nested_labels.count("vodka") == 1
    assert driver.get_detail("Zubrowka")["awaited"]["label"] == "vodka"
    driver.decide_term("vodka", "add", "spirit")
    assert driver.get_detail("Zubrowka")["options"][0]["reason"] == "LLM: a kind of vodka"
    session = driver.session
    session.add_term(taxograft.Term("porter"))
    assert driver.start_session().get_detail("porter")["options"]
    assert len(llm_server.bodies) == 2
    driver.close()


@pytest.mark.large_model
def test_real_server_with_weak_model_does_no_harm(drinks_taxonomy, encoder, tmp_path, monkeypatch):
    # This model repeats itself up to the limit, which takes minutes on a CPU.
    monkeypatch.setattr(prompts, "MAX_OUTPUT_TOKENS", 200)
    monkeypatch.setattr(prompts, "_MAX_TOKENS_PER_ANSWER", 40)
    taxonomy = drinks_taxonomy.without(["D13", "D20", "D23", "D29", "D33", "D36"])
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]

    def is_ready():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(
            command, stdout=log, stderr=log, env=os.environ | {"OMP_NUM_THREADS": "1"}
        ) as server,
    ):
        try:
            wait_until(is_ready, server)
            url = f"http://127.0.0.1:{port}/v1"
            with pytest.raises(taxograft.ModelError, match="Check --llm"):
                llm = taxograft.LlmSettings("unknown-model", url)
                taxograft.Placer(taxonomy, encoder=encoder, llm=llm).place("porter")
            llm = taxograft.LlmSettings(model, url, context=2048)
            placer = taxograft.Placer(taxonomy, encoder=encoder, llm=llm)
            placements = placer.place(list(ANSWERS))
        finally:
            server.terminate()
    assert [p.candidates[0] for p in placements] == [
        p.candidates[0] for p in placer.without_llm().place(list(ANSWERS))
    ]
    assert all(p.llm_note and "failed" not in p.llm_note for p in placements)
