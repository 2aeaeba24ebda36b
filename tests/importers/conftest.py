import pytest

import ddcopt
from tests.support.samples import SITE


@pytest.fixture
def saved(tmp_path):
    def save(content, name="jobs.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def table(saved):
    """Import text or bytes as a table of jobs."""
    return lambda content, **options: ddcopt.import_table(saved(content), SITE, **options)
