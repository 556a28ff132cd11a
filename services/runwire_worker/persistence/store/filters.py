"""The filters of a search and of a listing of namespaces, with LangGraph's meaning."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from langgraph.store.base import ListNamespacesOp, MatchCondition

Test = Callable[[Any], bool]

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def value_filter(wanted: dict[str, Any]) -> Test:
    """Compile a filter, which is then applied to many values."""
    tests = [(key, _test_for(expected)) for key, expected in wanted.items()]

    def matches(value: Any) -> bool:
        for key, test in tests:  # noqa: SIM110 - a generator would double the time of a search
            if not test(value.get(key)):
                return False
        return True

    return matches


def _test_for(expected: Any) -> Test:
    if isinstance(expected, dict) and any(key.startswith("$") for key in expected):
        tests = [_operator(name, operand) for name, operand in expected.items()]
        return tests[0] if len(tests) == 1 else lambda value: all(test(value) for test in tests)
    if isinstance(expected, dict):
        fields = value_filter(expected)
        return lambda value: isinstance(value, dict) and fields(value)
    if isinstance(expected, list | tuple):
        items = list(map(_test_for, expected))
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(items)
            and all(test(item) for test, item in zip(items, value, strict=True))
        )
    return lambda value: bool(value == expected)


def _operator(name: str, operand: Any) -> Test:
    if name in ("$eq", "$ne"):
        return lambda value: bool(value == operand) == (name == "$eq")
    if name in ("$in", "$nin"):  # LangGraph.js has these two.
        if not isinstance(operand, list | tuple):
            raise ValueError(f"{name} takes a list.")
        return lambda value: (value in operand) == (name == "$in")
    if name not in _ORDERS:
        raise ValueError(f"Unsupported operator: {name}")
    compare = _ORDERS[name]

    def in_order(value: Any) -> bool:
        """Numbers compare as numbers, and texts such as dates as texts. A mix does not match."""
        try:
            return bool(compare(float(value), float(operand)))
        except (TypeError, ValueError, OverflowError):
            return isinstance(value, str) and isinstance(operand, str) and compare(value, operand)

    return in_order


def literal_prefix(op: ListNamespacesOp) -> tuple[str, ...]:
    """A prefix that every namespace of a listing has."""
    paths = (tuple(c.path) for c in op.match_conditions or () if c.match_type == "prefix")
    path = next(paths, ())
    return path[: path.index("*")] if "*" in path else path


def list_namespaces(
    namespaces: Iterable[tuple[str, ...]], op: ListNamespacesOp
) -> list[tuple[str, ...]]:
    conditions = op.match_conditions or ()
    matching = {
        ns[: op.max_depth] for ns in set(namespaces) if all(_fits(ns, c) for c in conditions)
    }
    return sorted(matching)[op.offset : op.offset + op.limit]


def _fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    length = len(condition.path)
    if len(namespace) < length:
        return False
    part = (
        namespace[:length]
        if condition.match_type == "prefix"
        else namespace[len(namespace) - length :]
    )
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, part, strict=True))
