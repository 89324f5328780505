"""A real `taxograft mcp` process, driven over stdio by the SDK's client."""

import json
import os
import sys
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


class McpSession:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def list_tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def start_call(self, name, progress_callback=None, **arguments):
        """Return a future of the raw result."""
        call_tool = partial(self.client.call_tool, progress_callback=progress_callback)
        return self.portal.start_task_soon(call_tool, name, arguments)

    def call_tool(self, name, **arguments):
        """Return the structured result, which the client has checked against the output schema."""
        result = self.start_call(name, **arguments).result()
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def get_error(self, name, **arguments):
        result = self.start_call(name, **arguments).result()
        assert result.is_error, result.content
        return result.content[0].text


@contextmanager
def open_mcp_session(*arguments, **client_options):
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "taxograft", "mcp", *map(str, arguments)],
        env=dict(os.environ),
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(
            Client(server, read_timeout_seconds=120, **client_options)
        ) as client,
    ):
        yield McpSession(portal, client)
