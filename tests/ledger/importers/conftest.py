import pytest


@pytest.fixture(autouse=True)
def in_every_test(no_triage_note):
    pass
