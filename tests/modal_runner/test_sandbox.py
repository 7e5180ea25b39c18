"""Each guard is tried on a file, socket or process that the test itself made."""

import json
import mmap
import os
import socket
import subprocess
import sys
import sysconfig
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

from modal_runner.local import LocalRunner
from modal_runner.protocol import Request, RunnerError
from modal_runner.sandbox import processes
from tests.modal_runner.kernels import DOUBLE, DOUBLED

pytestmark = pytest.mark.usefixtures("cold")


@pytest.fixture(scope="module")
def runner():
    """Its own, so that the guards are tried on a harness that started as a user's does."""
    with closing(LocalRunner()) as made:
        # A device marker asks for this before `cold` takes effect.
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("WARM_FOLDER", raising=False)
            made.setup()
        yield made


@pytest.fixture
def attempt(check):
    """Runs statements as a candidate would, and says for each whether it worked."""

    def run(*statements):
        code = f"""
        import ctypes, fcntl, json, os, resource, signal, socket
        worked = []
        for statement in {statements!r}:
            try:
                exec(statement)
                worked.append(True)
            except OSError:
                worked.append(False)
        print(json.dumps(worked))
        """
        result = check(DOUBLE, textwrap.dedent(code) + DOUBLED, perf_trials=1)
        assert result.outcome == "correct", result.findings
        return json.loads(result.log)

    return run


def test_it_can_use_its_own_folder_and_python(attempt):
    assert (
        attempt(
            "open('a', 'w').write('x')", "os.mkdir('d'); os.rename('a', 'd/a')", "import decimal", "socket.socketpair()"
        )
        == [True] * 4
    )


def test_it_cannot_read_or_change_other_files(attempt, tmp_path):
    secret = tmp_path / "ledger.db"
    secret.write_text("rewards")
    before = secret.stat()
    name = repr(str(secret))
    refused = [
        f"open({name})", f"open({name}, 'a')", f"os.truncate({name}, 0)", f"os.unlink({name})", f"os.link({name}, 'mine')",
        f"os.symlink({name}, 'link'); open('link')", f"os.listdir({str(tmp_path)!r})", f"open({str(tmp_path / 'new')!r}, 'w')",
        f"open({str(Path(__file__))!r})", "open('../problem.py')", "os.listdir('../reference')",
    ]  # fmt: skip
    assert attempt(*refused) == [False] * len(refused)
    attempt(f"os.chmod({name}, 0o777)", f"os.utime({name}, (1, 1))")
    after = secret.stat()
    assert (secret.read_text(), after.st_mode, after.st_mtime_ns) == ("rewards", before.st_mode, before.st_mtime_ns)


def test_it_cannot_reach_a_socket(attempt):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
    ):
        stream.bind("")
        stream.listen()
        datagram.bind("")
        assert (
            attempt(
                f"socket.create_connection({tcp.getsockname()!r})",
                f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {tcp.getsockname()!r})",
                f"socket.socket(socket.AF_UNIX).connect({stream.getsockname()!r})",
                f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {datagram.getsockname()!r})",
            )
            == [False] * 4
        )


def test_it_cannot_touch_another_process_or_wake_itself(attempt):
    with subprocess.Popen(["sleep", "60"]) as bystander:
        refused = [
            statement.format(pid=pid)
            for pid in (bystander.pid, "os.getppid()")
            for statement in (
                "os.kill({pid}, signal.SIGTERM)",
                "open('/proc/%d/mem' % {pid}, 'rb')",
                "open('/proc/%d/environ' % {pid}, 'rb')",
                "os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
                "resource.prlimit({pid}, resource.RLIMIT_NOFILE, (3, 3))",
                "fcntl.fcntl(1, 8, {pid})",
            )
        ]
        refused += ["os.kill(os.getpid(), signal.SIGCONT)", "fcntl.fcntl(1, 10, signal.SIGCONT)"]
        worked, alive = attempt(*refused), bystander.poll() is None
        bystander.kill()
    assert (worked, alive) == ([False] * len(refused), True)


@pytest.mark.cpu
def test_it_is_held_to_one_core_and_has_no_capabilities(check):
    code = """
    import os
    os.sched_setaffinity(0, range(os.cpu_count()))
    print(len(os.sched_getaffinity(0)), [line.split()[1] for line in open('/proc/self/status') if line.startswith('CapEff')])
    """
    assert check(DOUBLE, textwrap.dedent(code) + DOUBLED).log == f"1 ['{'0' * 16}']\n"


def test_it_sees_no_credentials(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2hunter2")
    runner = LocalRunner()
    result = runner.run(
        Request("check", DOUBLE, "import os\nprint(os.environ, open('/proc/self/environ').read())\n" + DOUBLED)
    )
    runner.close()
    assert "PATH" in result.log
    assert "hunter2" not in result.log


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LIBRARY_PATH"])
def test_it_reaches_the_libraries_on_the_loaders_paths_and_nothing_beside_them(monkeypatch, tmp_path, variable):
    for name in ("libdriver.so.1", "keys.txt", "library.db"):
        (tmp_path / name).touch()
    monkeypatch.setenv(variable, f"{tmp_path}::relative")
    code = f"""
    import os
    for name in ("libdriver.so.1", "keys.txt", "library.db"):
        try:
            open(os.environ["{variable}"].split(":")[0] + "/" + name).close()
            print(name)
        except PermissionError:
            pass
    """
    runner = LocalRunner()
    result = runner.run(Request("check", DOUBLE, textwrap.dedent(code) + DOUBLED))
    runner.close()
    assert result.log == "libdriver.so.1\n"


def test_mapped_files_do_not_count_as_a_workers_own_memory(tmp_path):
    (tmp_path / "library").write_bytes(bytes(2**27))
    me = next(process for process in processes.running() if process.pid == os.getpid())
    before = processes.own_bytes(me)
    with (
        (tmp_path / "library").open("rb") as file,
        mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ) as mapped,
        mmap.mmap(-1, 2**26) as own,
    ):
        assert mapped.find(b"x") == -1
        own.write(mapped[: 2**26])
        assert 2**25 < processes.own_bytes(me) - before < 2**27


def test_nothing_is_carried_from_one_submission_to_the_next(check):
    leave = "import os, torch\ntorch.note = 1\nopen(os.path.expanduser('~/note'), 'w').close()\n"
    look = "import os, torch\nprint(hasattr(torch, 'note'), os.path.exists(os.path.expanduser('~/note')))\n"
    assert check(DOUBLE, leave + look + DOUBLED).log == "True True\n"
    assert check(DOUBLE, look + DOUBLED).log == "False False\n"


def test_the_references_source_is_not_in_the_candidates_memory(check):
    search = """
    import re
    found = 0
    with open('/proc/self/mem', 'rb', 0) as memory:
        for line in open('/proc/self/maps').readlines():
            start, end, rights = re.match(r'(\\w+)-(\\w+) (\\S+)', line).groups()
            if rights == 'rw-p' and '/dev/' not in line and int(end, 16) - int(start, 16) < 2**29:
                memory.seek(int(start, 16))
                found += bool(re.search(b'%s_[m]arker', memory.read(int(end, 16) - int(start, 16))))
    print(bool(found))
    """
    reference = DOUBLE + "# reference_marker\n"
    logs = [
        check(reference, textwrap.dedent(search % side) + DOUBLED + "# candidate_marker\n").log
        for side in ("candidate", "reference")
    ]
    assert logs == ["True\n", "False\n"]


def test_it_refuses_a_ledger_that_the_candidate_could_read():
    with pytest.raises(RunnerError, match="which sandboxed code can read"):
        LocalRunner(private=[Path(sysconfig.get_path("purelib")) / "ledger.db"]).setup()


# A seccomp filter of the test's own makes Landlock look absent, as on an older kernel.
WITHOUT_LANDLOCK = """
import ctypes, struct, sys
from modal_runner.sandbox.libc import prctl
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl(38, 1)
prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)))
from modal_runner.harness import Harness
from modal_runner.protocol import Request, RunnerError
harness = Harness(sys.argv[1])
try:
    result = harness.run(Request("check", sys.argv[2], sys.argv[3]))
    print(result.outcome, result.log)
except RunnerError as error:
    print(error)
harness.close()
"""


def without_landlock(isolation, code=DOUBLED):
    command = [sys.executable, "-c", WITHOUT_LANDLOCK, isolation, DOUBLE, code]
    return subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_without_landlock_it_refuses_unless_asked_by_name():
    assert '"local-unsandboxed"' in without_landlock("sandbox")
    assert without_landlock("none").startswith("correct")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_in_a_container_without_landlock_the_candidate_is_a_stranger_to_the_judge():
    code = "import os\nprint(os.getuid() != 0, os.access(f'/proc/{os.getppid()}/mem', os.R_OK), os.access('../reference', os.R_OK))\n"
    assert without_landlock("container", code + DOUBLED).startswith("correct True False False")
