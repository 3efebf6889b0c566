import numpy as np
import pandas as pd
import pytest

from skimbal._columns.schema import Table


class Fitted:
    """A schema learned from one column, named "a"."""

    def __init__(self, cells, **options):
        self.table = Table.from_training_data(self.frame(cells), **options)
        self.schema = self.table.schema
        self.kind = self.schema.kind(0).name
        self.values = self.table.values[:, 0]

    def read(self, cells):
        return self.schema.transform(self.frame(cells)).values[:, 0]

    def read_singly(self, cells):
        rows = [self.schema.transform([{"a": cell}]).values[0, 0] for cell in cells]
        return np.ravel(rows)

    @staticmethod
    def frame(cells):
        return pd.DataFrame({"a": cells})


@pytest.fixture
def fitted():
    return Fitted
