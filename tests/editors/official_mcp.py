"""A client on the official MCP SDK: `official_mcp.py HABITUS MODE`. It prints what it got, as JSON."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters

CALLS: dict[str, dict[str, Any]] = {
    "skills_list": {"query": "monthly invoices"},
    "skill_view": {"name": "invoices"},
    "habits_list": {},
    "session_search": {"query": "kettle"},
    "memory": {"action": "add", "content": "The shop closes on Mondays"},
    "memory_show": {},
}


async def main() -> None:
    server = StdioServerParameters(command=sys.argv[1], args=["mcp", "--allow", "memory"], env=dict(os.environ))
    async with Client(server, mode=sys.argv[2]) as client:
        seen: dict[str, Any] = {"version": client.protocol_version}
        seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        for name, arguments in CALLS.items():
            seen[name] = (await client.call_tool(name, arguments)).structured_content
        seen["failed"] = (await client.call_tool("skill_view", {"name": "nope"})).is_error
    print(json.dumps(seen))


asyncio.run(asyncio.wait_for(main(), 120))
