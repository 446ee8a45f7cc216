"""Connections and transactions, one module per kind of database."""
