"""What a benchmark asks of the model."""

from typing import NamedTuple


class Reply(NamedTuple):
    tokens: int = 1
    pause: float = 0
    """Seconds before each token."""
    calls: int = 0
    """Tool calls, one after another, before the text."""
    kind: str = "count"
    """With `stamp` each token is its own time, and with `write` each call writes a file."""

    def __str__(self):
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, text):
        tokens, pause, calls, kind = text.split()[:4]  # Any text may follow.
        return cls(int(tokens), float(pause), int(calls), kind)


def check(prompt, text):
    """Every token arrived. A prompt that is no `Reply` is for the demo."""
    if not prompt[0].isdigit():
        assert "Publishing it needs your approval." in text
    elif (reply := Reply.parse(prompt)).kind == "stamp":
        assert len(text.split()) == reply.tokens
    else:
        assert text == "".join(f"{number} " for number in range(reply.tokens))
