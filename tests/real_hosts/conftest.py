import pytest

from tests.real_hosts.model import Model


@pytest.fixture
def open_host(tmp_path):
    with Model() as model:
        yield lambda kind: kind(tmp_path, model)
        model.shutdown()
