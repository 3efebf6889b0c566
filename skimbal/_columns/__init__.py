"""From the user's X to a table of numbers, read by a schema."""
