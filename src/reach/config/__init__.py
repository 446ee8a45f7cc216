"""Loads, validates and redacts the configuration."""

from reach.config.loading import ConfigSource, load_config
from reach.config.redaction import snapshot
from reach.config.schema import Config

__all__ = ["Config", "ConfigSource", "load_config", "snapshot"]
