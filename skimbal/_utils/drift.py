"""The result of `drift`."""


class Drift:
    """To be written."""
