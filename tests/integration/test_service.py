"""The `serve` command over HTTP: placement, reconciliation and access control."""

import json
import string
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote

import pandas as pd
import pytest
from reconciler import reconcile
from starlette.requests import Request

from taxograft.errors import TaxograftError
from taxograft.web.guards import AccessPolicy
from tests.support.servers import Server

OPENREFINE_ORIGIN, FOREIGN_ORIGIN = "http://127.0.0.1:3333", "https://elsewhere.example"
RESERVED_CHARACTER_ID, MARKUP_LABEL = "a/b#c?d&e+f", "<script>tonic</script>"
FLAT_WHITE_DEFINITION = "Espresso with steamed milk and very little foam."


@pytest.fixture(scope="module")
def taxonomy_path(drinks_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("service") / "drinks.csv"
    extra_row = f"{RESERVED_CHARACTER_ID},{MARKUP_LABEL},D29,,<b>Bitter\n"
    path.write_bytes(drinks_path.read_bytes() + extra_row.encode())
    return path


@pytest.fixture(scope="module")
def server(taxonomy_path, isolated_cache):
    with Server("serve", taxonomy_path, "--allow-origin", "HTTP://Refine.example:80/") as server:
        yield server


@pytest.fixture
def http(server):
    return server.http


def post_queries(http, **queries):
    return http.post("/reconcile", data={"queries": json.dumps(queries)})


def test_concurrent_requests_match_place_command(http, taxonomy_path, run_command, write_file):
    labels = ["oolong tea", "milk oolong tea", "soda", "rum", "???"]
    terms_path = write_file("terms.txt", "\n".join(labels))
    run_command("place", taxonomy_path, terms_path, "-o", "out.jsonl", "--top", 3, check=True)
    lines = terms_path.with_name("out.jsonl").read_text("utf-8").splitlines()
    body = {"terms": [*labels[:-1], {"label": labels[-1]}], "top": 3}
    with ThreadPoolExecutor(8) as pool:
        responses = pool.map(lambda _: http.post("/place", json=body).json(), range(16))
    assert list(responses) == [{"placements": [*map(json.loads, lines)]}] * 16


def test_health_and_openapi_endpoints_describe_service(http):
    assert http.get("/health").json() == {"status": "ok", "concepts": 47}
    schema = http.get("/openapi.json").json()
    assert "post" in schema["paths"]["/place"]
    assert "confidence" in schema["components"]["schemas"]["Candidate"]["properties"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"\xff\xfe\x00",
        b"[" * 100_000,
        b'{"terms": "rum"}',
        b'{"terms": ["rum"], "top": 0}',
        b'{"terms": ["rum"], "\\ud800": 1}',
        json.dumps({"terms": ["rum"] * 10_001}).encode(),
    ],
    ids=lambda body: ascii(body[:30]),
)
def test_malformed_request_returns_short_error(http, body):
    response = http.post("/place", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 422) and len(response.json()["message"]) < 300


INVALID_TEXTS = [None, 42, 1.5, float("nan"), True, ["rum"], "", "???", "x" * 20_001, "a\ud800"]


def test_invalid_term_does_not_affect_batch(http):
    def post_terms(terms):
        headers = {"Content-Type": "application/json"}
        response = http.post("/place", content=json.dumps({"terms": terms}), headers=headers)
        return response.json()["placements"]

    valid_terms = [{"label": "oolong tea", "id": "a"}, {"label": "milk oolong tea", "id": "b"}]
    invalid_terms = [
        {"label": "rum", "id": "r1", "defintion": "A spirit."},
        *INVALID_TEXTS,
        *({"label": text} for text in INVALID_TEXTS),
        *({"label": "rum", key: "\udc00"} for key in ("definition", "id", "\ud800")),
        {},
        {"label": "x" * 1001},
        {"label": "rum", "definition": "x" * 20_001},
        {"label": "rum", "synonyms": [None]},
        {"label": "rum", "synonyms": ["x"] * 1001},
        {"label": "rum", "id": {}},
    ]
    first_result, *error_results, last_result = post_terms(
        [valid_terms[0], *invalid_terms, valid_terms[1]]
    )
    assert [first_result, last_result] == post_terms(valid_terms)
    assert [item["status"] for item in error_results] == ["error"] * len(invalid_terms)
    assert all(0 < len(item["error"]) < 300 for item in error_results)
    assert (error_results[0]["id"], error_results[0]["label"]) == ("r1", "rum")
    assert "defintion" in error_results[0]["error"]


def test_missing_content_type_error_names_json(http):
    assert "application/json" in http.post("/place", content='{"terms": []}').json()["message"]


@pytest.mark.parametrize("path", ["/place", "/reconcile"])
def test_oversized_request_is_rejected_with_or_without_content_length(http, path):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    chunks = [b"a=" + b"x" * 1_000_000 + b"&"] * 11
    expected = {"status": "error", "message": "The request body has more than 10,000,000 bytes."}
    for content in (b"".join(chunks), iter(chunks)):
        response = http.post(path, content=content, headers=headers)
        assert (response.status_code, response.json()) == (413, expected)
    assert http.get("/health").is_success


def test_client_without_keep_alive_receives_413(server):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST", "/place", b" " * 20_000_000, {"Connection": "close"})
        response = connection.getresponse()
        assert (response.status, json.load(response)["status"]) == (413, "error")


def test_framework_errors_are_json(http):
    preflight_headers = {"Origin": OPENREFINE_ORIGIN, "Access-Control-Request-Method": "DELETE"}
    responses = [
        http.options("/reconcile", headers=preflight_headers),
        http.get("/missing"),
        http.get("/place"),
        http.post("/reconcile", content="x", headers={"Content-Type": "multipart/form-data"}),
    ]
    assert [response.status_code for response in responses] == [400, 404, 405, 400]
    assert all(response.json().keys() == {"status", "message"} for response in responses)


def test_manifest_urls_serve_suggestions_and_previews(http):
    manifest = http.get("/reconcile").json()
    assert manifest["versions"] == ["0.2"] and "Parents" in manifest["name"]

    def get_suggested_ids(kind, **parameters):
        service = manifest["suggest"][kind]
        response = http.get(service["service_url"] + service["service_path"], params=parameters)
        return [item["id"] for item in response.json()["result"]]

    assert get_suggested_ids("entity", prefix="Tea") == ["D13", "D17", "D14"]
    assert get_suggested_ids("entity", prefix="tea", cursor=2) == ["D14"]
    assert get_suggested_ids("entity", prefix="d42") == ["D42"]
    assert get_suggested_ids("entity", prefix="whiskey") == ["D42"]
    assert get_suggested_ids("property", prefix="def") == ["definition"]
    preview_url = manifest["preview"]["url"]
    preview = http.get(preview_url.replace("{{id}}", quote(RESERVED_CHARACTER_ID, safe="")))
    assert "&lt;script&gt;tonic" in preview.text and "&lt;b&gt;Bitter" in preview.text
    assert "<script" not in preview.text
    assert http.get("/reconcile/preview/D99").status_code == 404


def test_query_result_is_independent_of_batch(http):
    query = {
        "query": "flat white",
        "properties": [{"pid": "definition", "v": [FLAT_WHITE_DEFINITION]}],
    }
    batch = post_queries(
        http, a=query, b={"query": "soda", "limit": 2}, c={"query": "white drink"}
    ).json()
    single_response = http.get("/reconcile", params={"queries": json.dumps({"a": query})}).json()
    assert batch["a"] == single_response["a"]
    assert batch["a"]["result"][0].items() >= {"id": "D06", "match": True}.items()
    assert [candidate["match"] for candidate in batch["b"]["result"]] == [False, False]
    assert "the same as soft drink" in batch["b"]["result"][0]["description"]


def test_reconciler_client_receives_parents(server):
    frame = pd.DataFrame(
        {"term": ["flat white", "pear juice"], "text": [FLAT_WHITE_DEFINITION, "Of pears."]}
    )
    matches = reconcile(
        frame["term"],
        property_mapping={"definition": frame["text"]},
        reconciliation_endpoint=f"{server.url}reconcile",
    )
    assert list(matches["name"]) == ["milk coffee", "fruit juice"]


def test_invalid_query_returns_error_without_affecting_batch(http):
    invalid_queries = [
        *INVALID_TEXTS,
        *({"query": text} for text in INVALID_TEXTS),
        *({"query": "rum", "limit": limit} for limit in (0, -1, "many")),
        *({"query": "rum", "properties": value} for value in (7, [None], [{"pid": "synonyms"}])),
        *(
            {"query": "rum", "properties": [{"pid": "definition", "v": value}]}
            for value in ("x" * 20_001, "\ud800", [["nested"]], ["x" * 15_000] * 2)
        ),
        {"limit": 3},
        {"properties": []},
    ]
    batch = {f"q{index}": query for index, query in enumerate(invalid_queries)}
    responses = post_queries(http, **batch, **{"\ud800": {"query": "rum"}}).json()
    assert responses.pop("\ud800") == post_queries(http, q={"query": "rum"}).json()["q"]
    assert responses.keys() == batch.keys()
    assert all(response.keys() == {"status", "message"} for response in responses.values())


def test_overlong_query_in_get_request_does_not_affect_batch(server):
    batch = {"a": {"query": "rum"}, "b": {"query": "x" * 500_000}}
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("GET", f"/reconcile?queries={quote(json.dumps(batch))}")
        responses = json.load(connection.getresponse())
    assert responses["a"]["result"] and "result" not in responses["b"]


def test_query_with_only_properties_is_reconciled(http):
    definition = {"pid": "definition", "v": "A sparkling white wine from Italy."}
    responses = post_queries(
        http,
        defined={"properties": [definition]},
        named={"properties": [{"pid": "synonyms", "v": "pear juice|pear nectar"}]},
        ignored={"properties": [{"pid": "price", "v": 3}]},
    ).json()
    assert "wine" in responses["defined"]["result"][0]["name"]
    assert responses["named"]["result"][0]["name"] == "fruit juice"
    assert responses["ignored"] == {"result": []}


def test_property_values_of_every_type_are_accepted(http):
    def get_response(*values, pid="definition"):
        query = {"query": "rum", "properties": [{"pid": pid, "v": values}]}
        return post_queries(http, q=query).json()

    assert get_response({"id": "Q1", "name": "Spirit"}, 40, True) == get_response("Spirit 40 True")
    expected = post_queries(http, q={"query": "rum"}).json()
    assert get_response(None, float("nan")) == expected
    assert get_response("x" * 20_001, [[]], pid="ignored") == expected


def test_malformed_batch_is_rejected(http):
    for queries in ("", "{", "[]", "[" * 100_000):
        assert http.post("/reconcile", data={"queries": queries}).status_code == 400
    assert http.post("/reconcile", json={"q0": {"query": "rum"}}).status_code == 400
    assert post_queries(http, **{f"q{i}": {"query": "rum"} for i in range(1001)}).status_code == 413


@pytest.mark.parametrize(
    "origin", [OPENREFINE_ORIGIN, "http://localhost:3333", "http://refine.example"]
)
def test_allowed_origin_can_access_only_reconciliation(http, origin):
    headers = {"Origin": origin}
    for path in ("/reconcile", "/reconcile/suggest/entity?prefix=t", "/reconcile?queries={"):
        assert http.get(path, headers=headers).headers["Access-Control-Allow-Origin"] == origin
    preflight_headers = headers | {"Access-Control-Request-Method": "POST"}
    assert http.options("/reconcile", headers=preflight_headers).is_success
    assert origin in http.get("/reconcile/preview/D01").headers["Content-Security-Policy"]
    assert http.post("/place", json={"terms": ["rum"]}, headers=headers).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": FOREIGN_ORIGIN},
        {"Origin": "null"},
        {"Origin": f"{OPENREFINE_ORIGIN}3"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example"},
        {"Host": "localhost:80@elsewhere.example"},
    ],
    ids=str,
)
def test_foreign_origin_or_host_is_rejected(http, headers):
    response = http.get("/reconcile/suggest/entity?prefix=tea", headers=headers)
    assert response.status_code in (400, 403)
    assert "Access-Control-Allow-Origin" not in response.headers


def test_jsonp_callback_is_ignored(http):
    assert http.get("/reconcile?callback=steal").json() == http.get("/reconcile").json()


def test_every_endpoint_requires_configured_token(taxonomy_path):
    options = ["--token", "s3cret", "--allow-host", "Terms.example"]
    with Server("serve", taxonomy_path, *options) as server:
        http, auth_headers = server.http, {"Authorization": "Bearer s3cret"}
        for path in ("/health", "/reconcile", "/openapi.json", "/health?token=é"):
            assert http.get(path).status_code == 401
        assert http.get("/health", headers=auth_headers | {"Host": "terms.example"}).is_success
        preview_url = http.get("/reconcile?token=s3cret").json()["preview"]["url"]
        assert "coffee" in http.get(preview_url.replace("{{id}}", "D02")).text


def build_openrefine_url(template, concept_id):
    """Equivalent to OpenRefine's `encodeURI(template.replace("{{id}}", id))`."""
    return quote(template.replace("{{id}}", concept_id), safe=";,/?:@&=+$!*'()#")


def test_token_with_reserved_characters_works_in_manifest_urls(taxonomy_path):
    token = f"{string.punctuation} %41{{{{id}}}}éж"
    with Server("serve", taxonomy_path, "--token", token) as server:
        http = server.http
        assert http.get("/health", headers={"Authorization": f"Bearer {token}".encode()}).is_success
        assert http.get("/health", params={"token": token[:-1]}).status_code == 401
        manifest = http.get("/reconcile", params={"token": token}).json()
        for template in (manifest["preview"]["url"], manifest["view"]["url"]):
            assert "<b>coffee" in http.get(build_openrefine_url(template, "D02")).text
            assert "<b>coffee" in http.get(template.replace("{{id}}", "D02")).text
        for service in manifest["suggest"].values():
            url = f"{service['service_url']}{service['service_path']}&prefix=d"
            assert http.get(url).json()["result"]


def test_base64_token_works_unencoded():
    def is_authorized(query_string):
        scope = {"type": "http", "headers": [], "query_string": query_string}
        return AccessPolicy(token="+a/b+c==").is_authorized(Request(scope))

    assert is_authorized(b"token=+a/b+c==") and is_authorized(b"token=%2Ba%2Fb%2Bc%3D%3D")
    assert not is_authorized(b"token=+a/b+c=") and not is_authorized(b"")


@pytest.mark.parametrize("token", ["secret\n", " secret", "se\tcret"])
def test_token_that_is_invalid_in_header_is_rejected(token):
    with pytest.raises(TaxograftError, match="control character"):
        AccessPolicy(token=token)


def test_preview_id_with_reserved_characters_never_selects_wrong_concept(write_file):
    rows = "id,label,parents\nL,language,\nC,plain,L\nC#,sharp,L\nC?x=1&y+z é,query,L\n"
    with Server("serve", write_file("languages.csv", rows)) as server:
        template = server.http.get("/reconcile").json()["preview"]["url"]
        for concept_id, label in [("C", "plain"), ("C?x=1&y+z é", "query")]:
            assert f"<b>{label}" in server.http.get(build_openrefine_url(template, concept_id)).text
        assert server.http.get(build_openrefine_url(template, "C#")).status_code == 404
        assert "<b>sharp" in server.http.get(template.replace("{{id}}", "C%23")).text


def test_non_loopback_address_requires_token_and_checks_host():
    with pytest.raises(TaxograftError, match="needs a token"):
        AccessPolicy("0.0.0.0")
    public_policy = AccessPolicy("0.0.0.0", "s3cret")
    assert public_policy.is_host_allowed("192.0.2.7:8000")
    assert not AccessPolicy().is_host_allowed("192.0.2.7:8000")
    assert not public_policy.is_host_allowed("elsewhere.example:8000")


def test_serve_reports_port_in_use(server, taxonomy_path, run_command):
    result = run_command("serve", taxonomy_path, "--port", server.port)
    assert result.returncode == 1 and "another --port" in result.stderr
