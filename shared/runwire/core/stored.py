"""The base class of all that a thread's log stores."""

import msgspec


class Stored(msgspec.Struct, kw_only=True, omit_defaults=True, frozen=True):
    """Its field names are part of the stored format.

    Where an attribute has another name than its stored field, `msgspec.field(name=...)` gives the
    stored one.
    """
