"""AES-256 encryption in CBC mode (FIPS 197), which the standard library lacks. It is for mocks only."""

from functools import reduce
from operator import xor


def doubled(byte):
    return (byte << 1) ^ (0x11B if byte & 0x80 else 0)


def substitutions():
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] ^ doubled(powers[-1]))
    inverses = [0] + [powers[-powers.index(byte)] for byte in range(1, 256)]
    return [reduce(xor, ((byte * 0x101 << turn) >> 8 & 0xFF for turn in range(5)), 0x63) for byte in inverses]


BOX = substitutions()


def mixed(left, right):
    return [a ^ b for a, b in zip(left, right, strict=True)]


def round_keys(key):
    keys = list(key)
    while len(keys) < 240:
        word = keys[-4:]
        if len(keys) % 32 == 0:
            word = mixed([BOX[byte] for byte in word[1:] + word[:1]], [1 << len(keys) // 32 - 1, 0, 0, 0])
        elif len(keys) % 32 == 16:
            word = [BOX[byte] for byte in word]
        keys += mixed(keys[-32:-28], word)
    return [keys[at : at + 16] for at in range(0, 240, 16)]


def encrypt_block(block, keys):
    state = mixed(block, keys[0])
    for key in keys[1:]:
        state = [BOX[state[at * 5 % 16]] for at in range(16)]
        if key is not keys[-1]:
            columns = [state[at : at + 4] for at in range(0, 16, 4)]
            state = [c[n] ^ reduce(xor, c) ^ doubled(c[n] ^ c[(n + 1) % 4]) for c in columns for n in range(4)]
        state = mixed(state, key)
    return state


def encrypt(data, key, vector):
    keys, out = round_keys(key), []
    for at in range(0, len(data), 16):
        vector = encrypt_block(mixed(data[at : at + 16], vector), keys)
        out += vector
    return bytes(out)
