"""Reading the user's X, whatever holds it, into a table of numbers.

Each module imports only from those below it:

- `schema`: the fitted reader of a whole table, and the `Table` that it returns.
- `inference`: which kind each training column is.
- `numeric`, `datetime`, `categorical`, `text`: one kind of column each.
- `base`: what the kinds have in common.
- `containers`: frames, records and matrices, and the `Column` that hides which it was.
- `cells`: single values.
"""
