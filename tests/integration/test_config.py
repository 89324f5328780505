"""`taxograft.toml`, through the command line."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from taxograft import InputError
from taxograft.cli.config import read_config

TABLE = "id,de,fr,a,b\nk1,w,W,,k4\nk2,x,X,k1,k4\nk3,y,Y,k2,k1\nk4,z,Z,k1,\n"


def test_file_gives_defaults_and_flags_override_them(run_command, write_file):
    path = write_file("t.csv", TABLE)
    write_file(
        "taxograft.toml",
        'format = "table"\n[column]\nlabel = "fr"\nparents = "a"\n["other.obo"]\nformat = "obo"\n',
    )
    for flags, root_label in [([], "W"), (["--column", "parents=b"], "Z")]:
        result = run_command("info", path, "--json", *flags)
        assert json.loads(result.stdout)["top"][0]["label"] == root_label
        assert "taxograft.toml" in result.stderr
    assert "not valid JSON" in run_command("info", path, "--format", "json").stderr


def test_apply_uses_reading_and_id_options(run_command, write_file):
    path = write_file("t.csv", TABLE)
    settings = 'format = "table"\ncolumn = ["label=fr", "parents=a"]\nid-range = "50-59"\n'
    write_file("taxograft.toml", f'["t.csv"]\n{settings}')
    result = run_command("apply", path, write_file("d.csv", "label,parents\nV,W\n"), "--dry-run")
    assert "+k50,,V,k1," in result.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('llm = "model"', "'llm' cannot be set here"),
        ('llm-url = "http://example.org"', "'llm-url' cannot be set here"),
        ('["t.csv"]\nscheduler = "tcp://example.org"', "'scheduler' cannot be set here"),
        ('[llm]\nurl = "http://example.org"', "'llm' cannot be set here"),
        ('encoder = "https://example.org/model"', "network address"),
        ("model = '\\\\example.org\\share'", "network address"),
        ("language = 3", "language must be text"),
        ("language = ", "not valid TOML.*line 1|not valid TOML.*end of document"),
    ],
)
def test_network_option_or_invalid_value_is_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_config(write_file("taxograft.toml", text), "t.csv")


def test_only_flag_downloads_encoder(run_command, write_file, drinks_path, tmp_path):
    requested_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    path = write_file("t.csv", drinks_path.read_bytes())
    write_file("taxograft.toml", 'encoder = "someone/encoder"\nnames-only = true')
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
        }
        result = run_command("place", path, "--term", "rum", env=env)
        assert "never causes a download" in result.stderr and not requested_paths
        run_command("place", path, "--term", "rum", "--encoder", "someone/encoder", env=env)
        server.shutdown()
    assert any("someone/encoder" in requested for requested in requested_paths)
