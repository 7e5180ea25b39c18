import pytest

from modal_runner.doctor import checks


@pytest.fixture(autouse=True)
def sized_in_this_process(monkeypatch, tmp_path_factory):
    """The process that does it otherwise takes seconds to start. It is tested in tests/modal_runner/test_memory.py."""

    def sizes_of(sources):
        from modal_runner.kernels import meta

        monkeypatch.setattr(meta, "_SECONDS_EACH", 600)
        return [meta.size_of(source, tmp_path_factory.mktemp("sizing")) for source in sources]

    monkeypatch.setattr("kernelbench_kguard.fitting.sizes_of", sizes_of)


@pytest.fixture
def a_short_doctor(monkeypatch):
    """For tests of what is done with the checks. All of them are made in tests/modal_runner/test_doctor.py."""
    every = checks._trials
    kept = ("cuda_kernel", "wrong_kernel")
    monkeypatch.setattr(checks, "_trials", lambda *a, **k: (t for t in every(*a, **k) if t.name in kept))
