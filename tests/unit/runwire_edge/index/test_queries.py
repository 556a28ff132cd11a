"""What the index finds, on a real SQLite file and with no NATS."""

import contextlib
import json
import random
from functools import partial

import pytest

from runwire.nats.journal import Entry
from runwire.nats.positions import Position
from runwire_edge.access.metadata_filter import MetadataFilter
from runwire_edge.index import queries
from runwire_edge.index.database import Database
from runwire_edge.index.queries import Query, find
from runwire_edge.index.terms import match_filter, match_words


def entry(seq, thread_id, title="", user=None, metadata=None, status="success"):
    record = {
        "type": "accepted",
        "key": f"key{seq}",
        "request": {"messages": [{"id": "m", "role": "user", "content": title}]},
        "identity": user and {"sub": user},
        "thread_metadata": metadata or {},
    }
    headers = {
        "Runwire-Format": "3",
        "Runwire-Agent": "a",
        "Runwire-Thread": thread_id,
        "Runwire-Summary": f"key{seq} {status} {seq} 0 0",
    }
    return Entry(seq, seq, headers, json.dumps(record).encode())


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database(tmp_path, fresh=False)) as opened:
        yield opened


def found(database, **query):
    return [row.thread_id for row in database.read(lambda c: find(c, Query("a", **query)))]


@pytest.mark.parametrize(
    ("title", "text", "matches"),
    [
        ("Plan the Budget", "budget PLAN", True),
        ("Plan the Budget", "budget trip", False),
        ("budget, again!", "budget", True),
        ("category", "cat", False),
        ("Große Straße", "GROSSE strasse", True),
        ("Café résumé", "cafe\u0301 resume", True),
        ("ΟΔΟΣ Привет", "οδός привет", True),
        ("İstanbul \u0131l\u0131k", "istanbul ILIK", True),
        ("帮我写一份北京旅行计划", "北京", True),
        ("帮我写一份北京旅行计划", "京北", False),
        ("東京のホテルを予約", "ホテル", True),
        ("จองโรงแรมที่กรุงเทพ", "โรงแรม", True),
        ("हिन्दी में लिखो", "हिन्दी", True),
        ("مَرْحَبًا بالعالم", "مرحبا", True),
        ("서울 여행", "여행", True),
        ("Learn C++ today", "c++", True),
        ("Learn C today", "c++", False),
        ('a "quoted" 100% word', '"quoted" 100%', True),
        ("budget", "%", False),
        ("budget", "bud*", False),
        ("budget", "budget OR x", False),
        ("x NEAR( y", "NEAR(", True),
        ("budget", "'; DROP TABLE threads; --", False),
        ("Don\u2019t fly to Łódź", "don't lodz", True),
        ("ship it 🚀", "🚀", True),
        ("budget", "\0", False),
    ],
)
def test_words_match_in_any_script_and_stay_text(database, title, text, matches):
    database.apply([entry(1, "t", title)], Position(1, ""))
    assert found(database, conditions=match_words(text)) == ["t"] * matches


@pytest.mark.parametrize("few", [0, 2000], ids=["walking an index", "sorting the matches"])
def test_pages_hold_what_a_plain_filter_finds(database, monkeypatch, few):
    monkeypatch.setattr(queries, "_FEW_MATCHES", few)
    chance, values = random.Random(1), ["x", "y", 1, 1.0, None, [], ["x"], ["x", "y"], {"a": 1}]
    threads = {
        f"t{seq}": {
            "user": chance.choice(["ann", "bob"]),
            "status": chance.choice(["success", "error"]),
            "metadata": {
                key: chance.choice(values) for key in chance.sample("ab", chance.randrange(3))
            },
        }
        for seq in range(1, 200)
    }
    entries = [entry(int(name[1:]), name, **thread) for name, thread in threads.items()]
    database.apply(entries, Position(199, ""))

    def condition():
        value = chance.choice(values)
        return {chance.choice("ab"): chance.choice([value, {"$eq": value}, {"$contains": value}])}

    for _ in range(200):
        several = [condition() for _ in range(chance.randrange(3))]
        wanted = chance.choice([condition(), {"$or": several}, {"$and": several}])
        user, status = chance.choice([None, "ann"]), chance.choice([None, "error"])
        expected = [
            name
            for name, thread in reversed(threads.items())
            if MetadataFilter(wanted).matches(thread["metadata"])
            and user in (None, thread["user"])
            and status in (None, thread["status"])
        ]
        query = {"user": user, "status": status, "conditions": [match_filter(wanted)], "limit": 5}
        query["order"] = chance.choice(["created", "updated"])
        assert found(database, **query) == expected[:5]
        if len(expected) > 5:
            last = database.read(partial(find, query=Query("a", **query)))[-1]
            cursor = Query(order=query["order"]).cursor_at(last)
            assert found(database, cursor=cursor, **query) == expected[5:10]
