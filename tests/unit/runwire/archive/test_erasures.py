import pytest

from runwire.archive.erasures import PastErasures
from runwire.archive.selection import Selection
from runwire.storage.outbox.erased import Erased, ErasedThread, digest_of


def after_erasing_ann(**wanted):
    erasures = PastErasures(Selection(**wanted))
    erasures.add(Erased(at=10, threads=[ErasedThread("deep", "t", 1)]))
    erasures.add(Erased(at=10, user=digest_of("ann"), namespaces=[digest_of("notes.ann")]))
    return erasures


@pytest.mark.parametrize(
    ("wanted", "thread_id", "users", "stays_out"),
    [
        ({}, "t", ["ann"], True),
        ({}, "t", [], True),
        ({}, "deleted-earlier", ["ann"], True),
        ({}, "other", ["bob"], False),
        ({"users": ["ann"]}, "t", ["ann"], False),
        ({"users": ["bob"]}, "t", ["ann", "bob"], True),
        ({"threads": ["t"]}, "t", ["ann"], False),
        ({"threads": ["other"]}, "t", ["ann"], True),
    ],
)
def test_an_erased_thread_comes_back_only_if_it_or_its_user_is_named(
    wanted, thread_id, users, stays_out
):
    assert after_erasing_ann(**wanted).has_thread(thread_id, 1, users, as_of=5) is stays_out


@pytest.mark.parametrize(
    ("wanted", "stays_out"),
    [
        ({}, True),
        ({"users": ["bob"], "namespaces": ["notes"]}, True),
        ({"users": ["ann"], "namespaces": ["notes"]}, False),
        ({"namespaces": ["notes.ann"]}, False),
        ({"namespaces": ["notes.ann.old"]}, False),
    ],
)
def test_an_erased_item_comes_back_only_if_its_namespace_or_its_user_is_named(wanted, stays_out):
    erasures = after_erasing_ann(**wanted)
    assert erasures.has_item(["notes", "ann", "old"], as_of=5) is stays_out
    assert not erasures.has_item(["notes", "anna"], as_of=5)


def test_what_came_about_after_an_erasure_is_not_meant():
    erasures = after_erasing_ann()
    assert not erasures.has_thread("t", 11, ["ann"], as_of=11)
    assert not erasures.has_item(["notes", "ann"], as_of=11)
