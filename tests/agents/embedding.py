"""An embedding function whose vectors are the same on every machine."""

import random
import zlib


def embed(texts):
    return [
        [random.Random(zlib.crc32(f"{n}{text}".encode())).uniform(-1, 1) for n in range(4)]
        for text in texts
    ]
