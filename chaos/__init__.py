"""The fault run: real workers under faults, judged by what a receiver saw."""
