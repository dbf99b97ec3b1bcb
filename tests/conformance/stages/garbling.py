"""Seeded damage to what a stage sends. It is off until `start` is called."""

import json
import random

ODD = [None, True, -1, 0, 2**63, 2**64 - 1, 1e300, -0.5, "", "字" * 300, "@<\0\u202e", "-1", "{", "{}", [], [[]], {}]
chance = None
count = 0


def start(seed):
    global chance
    chance = random.Random(seed)


def damaged(value):
    """The same JSON with one part gone, cut or of another type. JSON inside text is damaged in the same way."""
    if isinstance(value, dict) and value and chance.random() < 0.9:
        key = chance.choice(sorted(value))
        rest = {name: item for name, item in value.items() if name != key}
        return rest if chance.random() < 0.1 else {**rest, key: damaged(value[key])}
    if isinstance(value, list) and value and chance.random() < 0.9:
        at = chance.randrange(len(value))
        return [*value[:at], damaged(value[at]), *value[at + 1 :]]
    if isinstance(value, str) and value.startswith('{"') and chance.random() < 0.9:
        try:
            return json.dumps(damaged(json.loads(value)))
        except ValueError:
            pass
    if isinstance(value, str) and value and chance.random() < 0.4:
        at = chance.randrange(len(value))
        return value[:at] + chance.choice(["", "🙂", "é" + value[at:]])
    return chance.choice(ODD)


def copies(message, most):
    """Damaged copies of a frame or an answer. One that holds an address is left alone, to keep the bot on loopback."""
    global count
    text = message.decode("latin-1") if isinstance(message, bytes) else json.dumps(message)
    if chance is None or not text or "://" in text:
        return []
    made = []
    for _ in range(chance.randint(0, most)):
        if isinstance(message, bytes):
            at = chance.randrange(len(message))
            made.append(message[:at] + chance.randbytes(1) + message[at + 1 :] * (chance.random() < 0.9))
        else:
            made.append(damaged(message))
    count += len(made)
    return made
