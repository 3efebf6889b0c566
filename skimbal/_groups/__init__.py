"""Finding related rows, so that every split can keep them on one side.

Each module imports only from those below it:

- `related`: `find_related_rows`, which joins the user's groups with those found,
  and `LabelledRows`, which holds the arguments that it is asked about.
- `fingerprint`: hashes by which a tuner recognises its training rows.
- `entities`: rows that look like one patient or customer, seen several times.
- `duplicates`: rows that are equal but for dates and row ids, and tables of counts.
- `cells`: any X as a matrix of numbers, in which rows can be compared.
"""
