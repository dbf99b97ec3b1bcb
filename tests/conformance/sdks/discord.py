"""discord.py."""

import asyncio
import io

import discord
import yarl
from stages.discord import OWNER, TOKEN, Discord

from . import finish, until


async def main():
    stage = Discord()
    discord.http.Route.BASE = stage.config()["base_url"]
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(stage.server.ws_url)
    intents = discord.Intents(messages=True, reactions=True, message_content=True)
    client = discord.Client(intents=intents, allowed_mentions=discord.AllowedMentions.none(), guild_ready_timeout=0.1)
    await client.login(TOKEN)
    running = asyncio.create_task(client.connect())

    async def after(action, event, check=None):
        waiting = asyncio.ensure_future(client.wait_for(event, check=check, timeout=60))
        action()
        return await waiting

    async def heard(action):
        return await after(action, "message", lambda message: not message.author.bot)

    await until(stage, client.is_ready)
    message = await heard(lambda: stage.say_with_file("你好", "notes.txt", "notes"))
    assert (message.content, str(message.author.id), message.guild) == ("你好", OWNER["id"], None)
    assert await (await message.fetch()).attachments[0].read() == b"notes"
    await message.channel.typing()
    view = discord.ui.View().add_item(discord.ui.Button(label="Yes", custom_id="y"))
    stage.throttle()
    sent = await message.reply("a", view=view, suppress_embeds=True)
    await sent.edit(content="b", suppress=True)
    assert stage.messages() == ["b"] and stage.refusals() == 1
    press = await after(lambda: stage.press("Yes"), "interaction")
    assert (press.data["custom_id"], press.message.id, press.user) == ("y", sent.id, message.author)
    await press.response.defer()
    assert str((await after(lambda: stage.thumb(False), "raw_reaction_add")).emoji) == "👎"
    await (await message.author.create_dm()).send(file=discord.File(io.BytesIO(b"pixels"), "chart.png"))
    assert stage.uploads == [("chart.png", b"pixels")]
    assert [found.content async for found in message.channel.history(after=message)] == ["b", ""]
    assert (await heard(stage.say_voice)).flags.voice

    await after(lambda: stage.command(7), "resumed")
    assert (await heard(lambda: stage.say_in_group("hi", True))).raw_mentions == [client.user.id]
    assert (stage.count("sessions"), stage.count("resumes")) == (1, 1) and not running.done()
    finish(stage)


asyncio.run(main())
