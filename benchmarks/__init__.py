"""Reach beside its peers, doing the same work in the same run. See docs/benchmarks.md."""
