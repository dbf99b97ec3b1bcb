"""python-telegram-bot."""

import asyncio

import telegram
from stages.telegram import OWNER, TOKEN, TOPIC, Telegram

from . import finish

KINDS = ["message", "callback_query", "message_reaction"]


async def failure(call):
    try:
        await call
    except telegram.error.TelegramError as error:
        return error


async def main():
    stage, offset = Telegram(), 0
    bot = telegram.Bot(TOKEN, f"{stage.server.url}/bot", f"{stage.server.url}/file/bot")
    await bot.initialize()
    assert bot.username == "habitus_bot"

    async def update():
        nonlocal offset
        (update,) = await bot.get_updates(offset, timeout=5, allowed_updates=KINDS)
        offset = update.update_id + 1
        return update

    stage.say_in_thread("😀 hello")
    message = (await update()).message
    assert list(message.parse_entities().values()) == ["@Habitus_bot"] and message.message_thread_id == TOPIC
    keys = telegram.InlineKeyboardMarkup.from_button(telegram.InlineKeyboardButton("Yes", callback_data="y"))
    style = {"parse_mode": "HTML", "disable_web_page_preview": True, "reply_markup": keys}
    sent = await message.reply_text("<b>a</b>", **style)
    await message.reply_chat_action("typing")
    await sent.edit_text("a &lt; b", **style)
    assert stage.in_threads() == ["a < b"]
    assert "not modified" in (await failure(sent.edit_text("a &lt; b", **style))).message
    stage.press("Yes")
    press = (await update()).callback_query
    assert (press.data, press.message.message_id) == ("y", sent.message_id) and await press.answer()
    stage.thumb(False)
    assert (await update()).message_reaction.new_reaction[0].emoji == "👎"

    stage.say_with_file("look", "notes.txt", "notes")
    assert await (await (await update()).message.document.get_file()).download_as_bytearray() == b"notes"
    stage.say_voice()
    assert (await update()).message.voice.mime_type == "audio/ogg"
    await bot.send_photo(OWNER["id"], b"\x89PNG pixels", filename="chart.png")
    assert stage.uploads == [("chart.png", b"\x89PNG pixels")]
    stage.move_group()
    assert isinstance(await failure(message.reply_text("b", **style)), telegram.error.ChatMigrated)
    stage.throttle()
    assert isinstance(await failure(bot.send_message(OWNER["id"], "c", **style)), telegram.error.RetryAfter)
    finish(stage)


asyncio.run(main())
