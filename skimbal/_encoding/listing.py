"""What each column became, in words."""

from collections import Counter, defaultdict

from skimbal._columns.schema import Schema
from skimbal._encoding.encoder import Encoder, RawEncoder
from skimbal._encoding.flags import Flags, Missing
from skimbal._encoding.numbers import Ramps, Scaled

MAX_LINES = 200


def report(schema: Schema, encoder: Encoder) -> str:
    """Return a line for each column, with its kind and its features."""
    kinds = schema.column_kinds()
    names = list(kinds)
    if isinstance(encoder, RawEncoder):
        return f"All {len(names):,} columns are used as they are."
    made: defaultdict[int, list[str]] = defaultdict(list)
    for block in encoder.blocks:
        for place, (column, count) in enumerate(
            Counter(block.columns.tolist()).items()
        ):
            if isinstance(block, Ramps):
                count = block.n_bins[place]
            made[column].append(_NOUNS[type(block)].format(count))
    for column in encoder.sparse.columns.tolist():
        made[column].append("value, kept sparse")
    for derivation in encoder.derivations:
        for column in derivation.sources:
            made[column].append(derivation.describe(names))

    lines = [
        f"{name!r} ({kinds[name]}): {', '.join(made[column]) or 'no features'}"
        for column, name in enumerate(names[:MAX_LINES])
    ]
    if len(names) > MAX_LINES:
        lines.append(f"... and {len(names) - MAX_LINES:,} more columns")
    return "\n".join(lines)


_NOUNS = {
    Scaled: "value",
    Ramps: "bins: {}",
    Flags: "flags: {}",
    Missing: "whether missing",
}
