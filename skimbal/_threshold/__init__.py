"""Decision rules that meet a goal on new data."""
