"""Compares what two servers have answered in one session, apart from ids and times."""

import json
import re

from tests.oracle.api.differences import DIFFERENCES, Answers

_ID = re.compile(
    r"(lc_run--|run-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-0\b)?|\b[0-9a-f]{32}\b"
)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")
_SERVER = re.compile(r"http://127\.0\.0\.1:\d+")
_MISSING = "<missing>"


def without_ids(value):
    if isinstance(value, dict):
        # Keys that differ only in an id fall together, so their values make a list.
        found = {key: without_ids(part) for key, part in value.items() if not _ID.search(key)}
        for key in sorted(value.keys() - found.keys(), key=lambda k: _text(without_ids(value[k]))):
            found.setdefault(without_ids(key), []).append(without_ids(value[key]))
        return found
    if isinstance(value, list):
        return list(map(without_ids, value))
    if isinstance(value, str):
        return _SERVER.sub("SERVER", _TIME.sub("TIME", _ID.sub("ID", value)))
    return value


def _text(value):
    return json.dumps(value, sort_keys=True)


def unequal(ours, theirs, path=""):
    """Yield the path and both values of each place where two JSON values differ."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() | theirs.keys()):
            yield from unequal(ours.get(key, _MISSING), theirs.get(key, _MISSING), f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from unequal(*pair, f"{path}[{number}]")
    elif ours != theirs or isinstance(ours, bool) != isinstance(theirs, bool):
        yield path, ours, theirs


def _by_mode(frames, in_any_order):
    """Each mode keeps its order. Between the modes, LangGraph itself has none."""
    modes = {}
    for frame in frames:
        modes.setdefault(frame["event"].partition("|")[0], []).append(frame)
    return {mode: sorted(some, key=_text) if in_any_order else some for mode, some in modes.items()}


def first_fault(ours, theirs, language, *, in_any_order):
    """Give the number of answers that agree, and the places where the next one differs, if any.

    An accepted difference after which the two threads are not the same takes their place.
    """
    earlier = []
    for our, their in zip(ours, theirs, strict=False):
        answers = Answers(*our[:2], without_ids(our[2]), without_ids(their[2]), earlier[:])
        in_any_order |= '"goto": "' in answers.sent  # It can add a task to those that are open.
        for difference in DIFFERENCES:
            if language in difference.languages and difference.apply(answers):
                return len(earlier), difference
        for one in answers.objects() if in_any_order else ():
            if one.get("error") == "GraphInterrupt":
                one["message"] = sorted(one["message"])  # It lists the interrupts.
            for key in one.keys() & {"__interrupt__", "interrupts"}:
                one[key] = sorted(one[key], key=_text) if isinstance(one[key], list) else one[key]
        pair = answers.both
        if answers.kind == "frames" and all(isinstance(one, list) for one in pair):
            pair = [_by_mode(frames, in_any_order) for frames in pair]
        if places := list(unequal(*pair)):
            return len(earlier), places
        earlier.append(answers)
        if answers.kind == "state" and "refused" in answers.ours:
            return len(earlier), None  # A session goes by the state, so it cannot go on.
    return len(ours), None if len(ours) == len(theirs) else [("length", len(ours), len(theirs))]
