"""Time one term request through `taxograft mcp`, on a copy of a taxonomy.

    python benchmarks/mcp_speed.py TAXONOMY

It prints one Markdown table row for each call. Run it twice to time an empty and a filled cache.
"""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters


async def measure_request(path):
    arguments = ["-m", "taxograft", "mcp", str(path), "--allow-write"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    start_time = time.perf_counter()
    async with Client(server) as client:
        await client.list_tools()
        print(f"| Start and handshake | {time.perf_counter() - start_time:.2f} s | |")

        async def measure_call(name, note="", **arguments):
            call_start_time = time.perf_counter()
            result = await client.call_tool(name, arguments)
            seconds, text = time.perf_counter() - call_start_time, result.content[0].text
            if result.is_error:
                raise RuntimeError(text)
            print(f"| `{name}` {note} | {seconds:.2f} s | {len(text):,} characters |", flush=True)
            return result.structured_content

        await measure_call("place_terms", "first call", terms=["green tea extract"])
        terms = [f"herbal remedy {number}" for number in range(10)]
        placements = (await measure_call("place_terms", "10 terms", terms=terms))["placements"]
        await measure_call("search_concepts", "first call", query="tea")
        matches = await measure_call("search_concepts", query="e")
        parent_id = matches["concepts"][0]["id"]
        await measure_call("get_concept", concept=parent_id)
        await measure_call("get_subtree", "every level", depth=1000)
        await measure_call("audit_taxonomy", "first call")
        await measure_call("audit_taxonomy", "next page", offset=10)
        changes = [{"id": placement["id"], "parents": [parent_id]} for placement in placements]
        preview = await measure_call("preview_changes", "10 terms", changes=changes)
        await measure_call("apply_changes", preview_id=preview["preview_id"])
        await measure_call("place_terms", "after the change", terms=["black tea extract"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taxonomy", type=Path)
    path = parser.parse_args().taxonomy
    with tempfile.TemporaryDirectory() as directory:
        copy_path = shutil.copyfile(path, Path(directory, path.name))
        asyncio.run(measure_request(copy_path))


if __name__ == "__main__":
    main()
