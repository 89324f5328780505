"""Keys, retries, failures, the cache and the budget, against a mock endpoint on loopback."""

import json
import logging
import os
import threading
import time
import traceback
from pathlib import Path

import pytest

from taxograft import LlmSettings, ModelError, TaxograftError
from taxograft.llm import endpoint
from tests.support.llm_server import (
    Reply,
    ScriptedModel,
    build_completion,
    build_error,
    read_section,
)

API_KEY = "sk-test-0123456789"
ANSWERS = {f"porter number {number}": "beer" for number in range(40)}


@pytest.fixture
def model(llm_server, drinks_taxonomy):
    llm_server.respond = ScriptedModel(drinks_taxonomy, ANSWERS)
    return llm_server.respond


@pytest.fixture(autouse=True)
def propagated_logs(monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("taxograft"), "propagate", True)
    caplog.set_level(logging.INFO, "taxograft")


def count_answered(placements):
    return sum(placement.candidates[0].reason == "LLM: a kind of beer" for placement in placements)


def asks_for(body, label):
    return label in read_section(body, "terms").values()


@pytest.mark.parametrize(
    ("url", "expected_key"),
    [
        (None, API_KEY),
        ("https://API.openai.com:443/v1/", API_KEY),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
        ("http://localhost:11434", ""),
    ],
)
def test_provider_key_belongs_to_provider_origin(llm_server, monkeypatch, url, expected_key):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    assert LlmSettings("gpt-5", url).read_api_key() == expected_key


@pytest.mark.parametrize("url", ["http://localhost:1", "http://localhost:1/v1/chat/completions "])
def test_url_is_normalized(url):
    assert LlmSettings("any", url).base_url == "http://localhost:1/v1"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "llama3"}, "--llm-url"),
        ({"model": "gpt-oss:20b"}, "--llm-url"),
        ({"url": "localhost:11434"}, "must have the form"),
        ({"url": f"https://user:{API_KEY}@example.test/v1"}, "no user name"),
        ({"url": f"https://example.test/v1?key={API_KEY}"}, "no user name"),
        ({"context": 100}, "context must be at least 2048"),
        ({}, "Set TAXOGRAFT_LLM_API_KEY or OPENAI_API_KEY"),
    ],
)
def test_invalid_settings_are_rejected(llm_server, settings, message):
    with pytest.raises(TaxograftError, match=message) as caught:
        LlmSettings(**{"model": "gpt-5"} | settings).read_api_key()
    assert API_KEY not in str(caught.value)


@pytest.mark.parametrize("own_key", ["", API_KEY])
def test_other_server_gets_only_own_key(llm_server, build_llm_placer, monkeypatch, own_key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private-value")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private-value")
    monkeypatch.setenv("TAXOGRAFT_LLM_API_KEY", own_key and f"{own_key}\n")
    build_llm_placer().place("porter")
    assert "private-value" not in str(llm_server.headers)
    assert llm_server.headers[0].get("Authorization") == ((own_key and f"Bearer {own_key}") or None)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (build_error(401, f"Incorrect key {API_KEY}"), "rejected the API key"),
        (build_error(404, f"No such model for {API_KEY}"), "No such model .* Check --llm and"),
        (build_error(400, "The maximum context length is 4096"), "smaller --llm-context"),
        (build_error(402), "no credit"),
        (Reply(307, {}, [("Location", "/elsewhere")]), "HTTP 307"),
    ],
)
def test_fatal_status_stops_after_one_request(
    llm_server, build_llm_placer, monkeypatch, reply, message
):
    monkeypatch.setenv("TAXOGRAFT_LLM_API_KEY", API_KEY)
    llm_server.respond = lambda _: reply
    with pytest.raises(ModelError, match=message) as caught:
        build_llm_placer().place(list(ANSWERS))
    assert len(llm_server.bodies) == 1
    assert API_KEY not in "".join(traceback.format_exception(caught.value))


def test_closed_port_stops_run(llm_server, build_llm_placer, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_RETRIES", 0)
    llm_server.close()
    with pytest.raises(ModelError, match="Cannot connect to the LLM at http://127"):
        build_llm_placer().place("porter")


def test_echoed_key_reaches_no_cache_or_result(
    llm_server, build_llm_placer, drinks_taxonomy, monkeypatch, caplog
):
    monkeypatch.setenv("TAXOGRAFT_LLM_API_KEY", API_KEY)
    answers = {"porter": {"reason": API_KEY, "parents": {"@beer": 0.9}}}
    llm_server.respond = ScriptedModel(drinks_taxonomy, answers)
    assert build_llm_placer().place("porter")[0].candidates[0].reason == "LLM: [API key]"
    stored = (Path(os.environ["TAXOGRAFT_CACHE"]) / "llm-responses.sqlite").read_bytes()
    assert API_KEY.encode() not in stored and API_KEY not in caplog.text


def test_rate_limit_is_retried_after_stated_delay(llm_server, build_llm_placer, model):
    times = []

    def respond(body):
        times.append(time.monotonic())
        return model(body) if times[1:] else build_error(429, headers=[("Retry-After", "1")])

    llm_server.respond = respond
    assert count_answered(build_llm_placer().place("porter number 1")) == 1
    assert times[1] - times[0] >= 0.99


@pytest.mark.parametrize(
    ("reply", "note"),
    [
        (build_error(500, "overloaded"), "HTTP 500: overloaded"),
        (build_error(400, code="content_filter"), "refused"),
        (Reply(200, build_completion(None, refusal="No.")), "refused"),
        (Reply(200, build_completion('{"term": "n', "length")), "truncated"),
        (Reply(200, build_completion("I like beer.")), "no valid answer"),
        (Reply(200, {"choices": []}), "not a chat completion"),
        (Reply(200, {"choices": [{"finish_reason": "content_filter: OTHER"}]}), "refused"),
        (Reply(403, {"error": {"code": 403, "metadata": {"flagged_input": "x"}}}), "refused"),
        (Reply(200, {"error": {"code": 502, "message": "model is down"}}), "model is down"),
        (build_error(400, "The maximum context length is 4096"), "smaller --llm-context"),
    ],
)
def test_failed_request_affects_only_its_terms(llm_server, build_llm_placer, model, reply, note):
    llm_server.respond = lambda body: reply if asks_for(body, "porter number 7") else model(body)
    placements = build_llm_placer().place(list(ANSWERS))
    assert note in placements[7].note and placements[7].candidates
    assert count_answered(placements) >= 30


def test_timeout_keeps_ranker_result(llm_server, build_llm_placer, model, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_RETRIES", 0)
    release_event = threading.Event()
    llm_server.respond = lambda body: release_event.wait(30) and model(body)
    (placement,) = build_llm_placer(timeout=1).place("porter number 1")
    release_event.set()
    assert "timed out after 1 s" in placement.note and placement.candidates


@pytest.mark.parametrize(("budget", "request_count"), [(4000, 1), (None, 3)])
def test_retry_after_timeout_needs_budget(
    llm_server, build_llm_placer, model, budget, request_count
):
    release_event = threading.Event()

    def respond(body):
        if len(llm_server.bodies) == 1:
            release_event.wait(30)
        return model(body)

    llm_server.respond = respond
    placements = build_llm_placer(timeout=2, budget=budget).place("porter number 1")
    release_event.set()
    assert len(llm_server.bodies) == request_count
    assert count_answered(placements) == (budget is None)


@pytest.mark.parametrize(("finish_reason", "budget"), [("error", None), ("length", 3000)])
def test_transient_cutoff_is_not_cached(llm_server, build_llm_placer, model, finish_reason, budget):
    llm_server.respond = lambda _: Reply(200, build_completion("", finish_reason))
    assert count_answered(build_llm_placer(budget=budget).place("porter number 1")) == 0
    assert llm_server.bodies
    llm_server.respond = model
    assert count_answered(build_llm_placer().place("porter number 1")) == 1


def test_usage_includes_reasoning_tokens(llm_server, build_llm_placer, model, caplog):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1600}
    llm_server.respond = lambda body: Reply(200, model(body).body | {"usage": usage})
    build_llm_placer().place("porter number 1")
    assert "2,000 input and 1,200 output tokens" in caplog.text


def test_batch_refusal_is_final_and_failure_is_explained(build_llm_placer, tmp_path, caplog):
    paths = {"export_path": tmp_path / "requests.jsonl", "import_path": tmp_path / "out.jsonl"}
    paths["import_path"].touch()

    def import_replies(reply):
        lines = paths["export_path"].read_text().splitlines()
        response = {"status_code": reply.status, "body": reply.body}
        records = ({"custom_id": json.loads(x)["custom_id"], "response": response} for x in lines)
        paths["import_path"].write_text("\n".join(map(json.dumps, records)))
        return build_llm_placer(**paths).place("porter")[0]

    build_llm_placer(**paths).place("porter")
    assert "no response yet" in import_replies(build_error(404, "No such model")).note
    assert "No such model" in caplog.text
    for _ in range(2):
        placement = import_replies(build_error(400, code="invalid_prompt"))
    assert "refused" in placement.note and not paths["export_path"].read_text()


def test_persistent_failures_stop_further_requests(llm_server, build_llm_placer, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_RETRIES", 0)
    llm_server.respond = lambda _: build_error(503)
    placements = build_llm_placer(context=2048, concurrency=1).place(list(ANSWERS))
    assert len(llm_server.bodies) == 3
    assert all("no LLM answer" in placement.note for placement in placements)


def test_truncated_response_is_completed_in_second_round(llm_server, build_llm_placer, model):
    def respond(body):
        lines = list(model.build_lines(body))
        if len(lines) < 40:
            return model(body)
        return Reply(200, build_completion("\n".join(lines[:25]) + lines[25][:20], "length"))

    llm_server.respond = respond
    assert count_answered(build_llm_placer(context=128_000).place(list(ANSWERS))) == 40
    assert [len(read_section(body, "terms")) for body in llm_server.bodies[1:]] == [40, 15]


@pytest.mark.parametrize(("opening", "expected_count"), [("<think>", 40), ("", 0)])
def test_only_unfinished_reasoning_is_retried(
    llm_server, build_llm_placer, model, opening, expected_count
):
    reply = Reply(200, build_completion(opening + "beer " * 500, "length"))
    llm_server.respond = lambda body: model(body) if llm_server.bodies[2:] else reply
    placements = build_llm_placer(context=128_000).place(list(ANSWERS))
    assert count_answered(placements) == expected_count
    assert len(llm_server.bodies) == (6 if opening else 2)


def test_requests_run_concurrently(llm_server, build_llm_placer, model):
    barrier = threading.Barrier(4, timeout=30)

    def respond(body):
        if llm_server.bodies[1:]:
            barrier.wait()
        return model(body)

    llm_server.respond = respond
    assert count_answered(build_llm_placer(concurrency=4).place(list(ANSWERS))) == 40


def test_stopped_run_resumes_without_repeating_answered_requests(
    llm_server, build_llm_placer, model, caplog
):
    llm_server.respond = lambda body: build_error(401) if llm_server.bodies[3:] else model(body)
    with pytest.raises(ModelError):
        build_llm_placer(concurrency=1).place(list(ANSWERS))
    answered_bodies, llm_server.bodies, llm_server.respond = llm_server.bodies[:3], [], model
    assert count_answered(build_llm_placer().place(list(ANSWERS))) == 40
    assert len(llm_server.bodies) == 2 and not any(b in answered_bodies for b in llm_server.bodies)
    assert f"Sending 2 request(s) to {llm_server.model} at {llm_server.url}: about" in caplog.text
    assert "2,000 input and 200 output tokens in 2 request(s), and 3 from the cache" in caplog.text


@pytest.mark.parametrize("budget", [0, 7000, 12_000])
def test_budget_caps_worst_case_usage(llm_server, build_llm_placer, model, budget):
    used_tokens = []

    def respond(body):
        reply = model(body)
        input_tokens = sum(len(message["content"]) for message in body["messages"]) // 4
        reply.body["usage"] = {
            "prompt_tokens": input_tokens,
            "completion_tokens": body["max_tokens"],
        }
        used_tokens.append(input_tokens + body["max_tokens"])
        return reply

    llm_server.respond = respond
    placer = build_llm_placer(budget=budget, concurrency=4)
    placements = placer.place(list(ANSWERS)) + placer.place(list(ANSWERS)[:30])
    assert budget / 2 <= sum(used_tokens) <= budget
    assert any("budget is used up" in placement.note for placement in placements)
