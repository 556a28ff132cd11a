"""Decides how an attempt ends, once it no longer waits for its graph."""

from enum import Enum, auto


class GraphEnd(Enum):
    DONE = auto()
    """It finished, or reached an interrupt."""
    DISMISSED = auto()
    DRAINED = auto()
    FAILED = auto()
    """It raised an exception, or was cancelled."""
    STILL_RUNNING = auto()
    """It did not react to being cancelled."""


class Conclusion(Enum):
    FINISH = auto()
    """End the run with the graph's own outcome."""
    STOP = auto()
    """End it as aborted or timed out, and keep the work that finished."""
    ABANDON = auto()
    """End it likewise, but ignore its checkpoints, since the graph may still be writing."""
    DISMISS = auto()
    """End it as cancelled."""
    FAIL = auto()
    HAND_OVER = auto()
    """Release it, for another worker to continue."""


def conclude(end: GraphEnd, *, must_stop: bool, giving_up: bool) -> Conclusion:
    """`must_stop` means an abort or a timeout, and `giving_up` that the worker is about to exit."""
    if end is GraphEnd.DONE:
        return Conclusion.FINISH
    if end is GraphEnd.STILL_RUNNING:
        return Conclusion.ABANDON if must_stop else Conclusion.HAND_OVER
    if must_stop:
        return Conclusion.STOP
    if giving_up or end is GraphEnd.DRAINED:
        return Conclusion.HAND_OVER
    return Conclusion.DISMISS if end is GraphEnd.DISMISSED else Conclusion.FAIL
