import pytest


@pytest.fixture(autouse=True)
def in_every_test(one_worker, no_triage_note):
    pass
