"""Time zones by name, and their offsets from UTC as tables that can be exported."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from skimbal._utils.namespace import Array, Namespace

MIXED = "mixed"  # in place of a column's zone, if each row has its own offset

_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "JST": 9}
_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_HOURS |= {"PST": -8, "PDT": -7}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# From 1900 to 2200, in steps shorter than any period of daylight saving has been.
_PROBES = range(-2_208_988_800, 7_258_118_400, 6 * 86_400)


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo | None:
    """Return the zone of an IANA name, an offset or a common abbreviation."""
    if name in _HOURS:
        return timezone(timedelta(hours=_HOURS[name]))
    offset = name.removeprefix("UTC").removeprefix("GMT").strip()
    with suppress(ValueError, KeyError, OSError):
        if offset.startswith(("+", "-")):
            hours, colon, rest = offset[1:].partition(":")
            offset = offset[0] + hours.zfill(2) + colon + rest
            return datetime.fromisoformat(f"1970-01-01T00:00{offset}").tzinfo
        if "/" in name:
            return ZoneInfo(name)
    return None


def zone_name(offset: float) -> str:
    """Name the zone that is always so many seconds ahead of UTC."""
    return str(timezone(timedelta(seconds=offset)))


def place_name(zone: object) -> str | None:
    """Return the IANA name of a zone of zoneinfo or pytz, if it has one."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name if name and find_zone(name) else None


@dataclass(frozen=True)
class Transitions:
    """When a zone's clocks change, in seconds since 1970 UTC."""

    times: np.ndarray
    offsets: np.ndarray  # before the first change, and after each

    def offsets_at(self, xp: Namespace, seconds: Array) -> Array:
        """Return what the clocks are ahead of UTC, at times in UTC."""
        if not len(self.times):
            return xp.constant(self.offsets[0])
        return xp.take(
            self.offsets, xp.searchsorted(self.times, xp.floor(seconds) + 0.5)
        )

    def to_utc(self, local: np.ndarray | float) -> np.ndarray:
        """Convert local times. One that a change repeats is taken for the earlier."""
        return local - self.offsets[self._local_times.searchsorted(local, "right")]

    @cached_property
    def _local_times(self) -> np.ndarray:
        return self.times + np.maximum(self.offsets[:-1], self.offsets[1:])


@lru_cache(maxsize=1024)
def transitions(name: str) -> Transitions:
    """Find a zone's changes by bisection, since zoneinfo does not list them."""
    zone = find_zone(name)
    if zone is None:
        raise ValueError(f"The time zone {name!r} is not known here. Install tzdata.")
    if (fixed := zone.utcoffset(None)) is not None:
        return Transitions(np.empty(0), np.array([fixed.total_seconds()]))

    def offset(second: int) -> float:
        local = (_EPOCH + timedelta(seconds=second)).astimezone(zone)
        return (local.utcoffset() or timedelta()).total_seconds()

    def first_change(start: int, end: int) -> int:
        before = offset(start)
        seconds = range(start, end)
        return start + bisect_left(seconds, True, key=lambda s: offset(s) != before)

    probes = pairwise(zip(_PROBES, map(offset, _PROBES), strict=True))
    times = [first_change(a, b) for (a, old), (b, new) in probes if old != new]
    offsets = list(map(offset, [_PROBES[0], *times]))
    return Transitions(np.array(times, np.float64), np.array(offsets))
