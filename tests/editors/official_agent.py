"""An agent on the official ACP SDK. Given a file's name, it asks for permission and then writes that file."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Any

import acp
from acp import schema


class Scribe:
    def on_connect(self, client: Any) -> None:
        self.client = client

    async def initialize(self, protocol_version: int, **_: Any) -> Any:
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd: str, **_: Any) -> Any:
        self.folder = Path(cwd)
        return schema.NewSessionResponse(session_id="only")

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> Any:
        async def tell(update: Any) -> None:
            await self.client.session_update(session_id=session_id, update=update)

        name = prompt[0].text
        await tell(schema.ToolCallStart(session_update="tool_call", tool_call_id="c", title=f"Write {name}"))
        options = [schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")]
        call = schema.ToolCallUpdate(tool_call_id="c")
        reply = await self.client.request_permission(session_id=session_id, tool_call=call, options=options)
        assert reply.outcome.option_id == "yes"
        (self.folder / name).write_text("written\n")
        await tell(schema.ToolCallProgress(session_update="tool_call_update", tool_call_id="c", status="completed"))
        text = schema.TextContentBlock(type="text", text=f"Wrote {name}")
        await tell(schema.AgentMessageChunk(session_update="agent_message_chunk", content=text))
        return schema.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Scribe()))
