"""Turns titles, metadata and filters into the terms of a full-text index. No I/O.

Every term is made here, of letters and digits only. So nothing that a user writes can be taken for
the syntax of a query, and no title can hold the term of an owner.
"""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import msgspec

from runwire.core.thread import NO_AGENT
from runwire.project.user import assistant_id_of

# Scripts that are written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
# Accents, the vowel marks of Hebrew and Arabic, and variation selectors.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]")


# Letters with a stroke, which Unicode does not decompose, and curly quotes.
_TYPED_AS = str.maketrans("\u0131\u0142\u00f8\u0111\u2018\u2019\u201c\u201d", "ilod''\"\"")


def words(text: str) -> list[str]:
    """One term for each word, each sign, and each character of an unspaced script."""
    folded = unicodedata.normalize("NFKD", text).casefold().translate(_TYPED_AS)
    terms, word = [], ""
    for character in unicodedata.normalize("NFC", _IGNORED.sub("", folded)) + " ":
        if unicodedata.category(character)[0] in "LNM" and not _UNSPACED.match(character):
            word += character
            continue
        terms += [f"w{word}"] if word else []
        terms += [] if character.isspace() else [f"s{ord(character):x}"]
        word = ""
    return terms


def tag(*parts: Any) -> str:
    text = msgspec.json.encode(_plain(parts), order="sorted")
    return "t" + hashlib.blake2b(text, digest_size=10).hexdigest()


def _plain(value: Any) -> Any:
    """In JSON, 1.0 is 1."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def terms_of(agent: str, user: str | None, title: str, metadata: dict[str, Any]) -> str:
    terms = [*words(title), tag("agent", agent), tag("user", user), tag("any")]
    for key, value in metadata.items():
        terms.append(tag("is", key, value))
        if isinstance(value, list):
            terms += [tag("list", key), *(tag("has", key, item) for item in value)]
        elif isinstance(value, dict):
            terms += _within((key,), value)
    implied = implied_metadata(agent).items()
    terms += [tag("implied", key, value) for key, value in implied if key not in metadata]
    return " ".join(terms)


def implied_metadata(agent: str) -> dict[str, str]:
    """On the LangGraph API, a thread that AG-UI started has these keys without storing them."""
    return {} if agent == NO_AGENT else {"graph_id": agent, "assistant_id": assistant_id_of(agent)}


def _within(path: tuple[str, ...], value: Any) -> list[str]:
    """One term for each object and each other value in an object, at any depth."""
    if not isinstance(value, dict):
        return [tag("at", path, value)]
    inner = (term for key, item in value.items() for term in _within((*path, key), item))
    return [tag("object", path), *inner]


def match_contained(key: str, wanted: Any) -> str:
    """The condition for a key of the LangGraph API's search. An object may have further keys."""
    if isinstance(wanted, dict):
        return _joined("AND", _within((key,), wanted))
    return _joined("OR", [tag("is", key, wanted), tag("implied", key, wanted)])


def match_words(text: str) -> list[str]:
    """One condition for each part of a search text. The terms of a part must be adjacent."""
    return [f'"{" ".join(terms)}"' for part in text.split() if (terms := words(part))]


def match_filter(conditions: dict[str, Any]) -> str:
    """The condition for a `MetadataFilter`."""
    return _joined("AND", [_match_one(key, wanted) for key, wanted in conditions.items()])


def _match_one(key: str, wanted: Any) -> str:
    match key, wanted:
        case "$or" | "$and", _:
            return _joined(key[1:].upper(), [match_filter(alternative) for alternative in wanted])
        case _, {"$eq": value}:
            return tag("is", key, value)
        case _, {"$contains": items}:
            items = items if isinstance(items, list) else [items]
            return _joined("AND", [tag("list", key), *(tag("has", key, item) for item in items)])
    return tag("is", key, wanted)


def match_any_of(key: str, values: Sequence[Any]) -> str:
    return _joined("OR", [tag("is", key, value) for value in values])


def _joined(operator: str, conditions: list[str]) -> str:
    if not conditions:
        return tag("any" if operator == "AND" else "none")
    return f"({f' {operator} '.join(conditions)})"
