"""Pure decisions: no I/O and no reading of the clock."""
