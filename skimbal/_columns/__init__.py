"""Reading the user's X, whatever holds it, into a table of numbers.

Each module imports only from those below it:

- `lenient`: reading for `drift`, which counts the cells that `schema` refuses.
- `schema`: the fitted reader of a whole table, and the `Table` that it returns.
- `inference`, `declarations`: which kind each training column is, or is declared to be.
- `chunks`: how a kind learns from a later chunk of training rows.
- `numeric`, `datetime`, `categorical`, `text`: one kind of column each.
- `words`: the words among numbers or dates, as a second reading of their column.
- `number_conventions`, `number_parser`: how a column, and one cell, write a number.
- `date_format`, `date_strings`: how a column, and one cell, write a date.
- `parsed_times`, `date_numbers`, `time_zones`: from a date's cells to seconds in UTC.
- `base`: what the kinds have in common.
- `containers`: frames, records and matrices, and the `Column` that hides which it was.
- `cells`, `formatting`, `errors`: single values, and the error of an ambiguous column.
"""
