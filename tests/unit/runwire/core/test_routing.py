"""Which version gets a thread."""

from collections import Counter

from runwire.core.routing import by_weight

THREADS = [f"thread-{number}" for number in range(4000)]


def firsts(**weights):
    return [by_weight(thread, weights)[0] for thread in THREADS]


def test_each_version_gets_its_share():
    shares = Counter(firsts(a=70, b=20, c=10, d=0))
    assert {version: round(10 * count / len(THREADS)) for version, count in shares.items()} == {
        "a": 7,
        "b": 2,
        "c": 1,
    }


def test_a_higher_weight_only_adds_threads():
    moves = set(zip(firsts(a=90, b=10), firsts(a=50, b=50), strict=True))
    assert moves == {("a", "a"), ("a", "b"), ("b", "b")}
