import pytest


@pytest.fixture
def row_loop(request, monkeypatch):
    """See `support.engine_loops.both_loops`."""
    monkeypatch.setenv("VECSPEC_ROW_LOOP", request.param)
    return request.param
