import pytest

from reach import ErrorCode, ReachError
from reach.config import load_config


@pytest.fixture(autouse=True)
def _outside_production(monkeypatch):
    for name in ("REACH_ENV", "NODE_ENV", "HAI_CORE_ENV", "HAI_E2E", "HAI_E2E_MOCK"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def refusal():
    """Load a configuration that must fail, and return the message."""

    def load(source, code=ErrorCode.CONFIG_ERROR):
        with pytest.raises(ReachError) as caught:
            load_config(source)
        assert caught.value.code is code
        assert caught.value.__context__ is None
        assert "CANARY" not in caught.value.message
        return caught.value.message

    return load
