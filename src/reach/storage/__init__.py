"""All SQL. Each state change is one guarded write, named for its guard."""
