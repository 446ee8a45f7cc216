"""Adapters for web frameworks. Each imports its framework, so nothing is imported here."""
