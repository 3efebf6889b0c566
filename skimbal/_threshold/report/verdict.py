"""Whether a limit holds on some rows and, if not, whether chance could be why."""

from enum import StrEnum

from skimbal._threshold.report.intervals import Share
from skimbal._threshold.search.limits import Limit


class Verdict(StrEnum):
    """How a measured rate stands to its limit."""

    MET = "met"
    NEAR = "just missed"  # the limit is within the rate's 95% interval
    MISSED = "missed"
    UNKNOWN = "not measured"  # the rate is a share of no rows

    @classmethod
    def of(cls, limit: Limit, share: Share) -> "Verdict":
        """Judge the share that the limit is on."""
        if not share.whole:
            return cls.UNKNOWN
        rate = share.estimate
        if rate.value >= limit.value if limit.is_floor else rate.value <= limit.value:
            return cls.MET
        return cls.NEAR if rate.low <= limit.value <= rate.high else cls.MISSED
