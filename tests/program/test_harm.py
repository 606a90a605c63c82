"""Results, output, signals and the exit status are the program's own."""

import ast
import contextlib
import os
import signal
import stat
import subprocess
import sys
import time

import psutil
import pytest

from tests.program.programs import Watched, started, watch, write_program
from tests.support.account import wait_until
from tests.support.cli import environment, onnxtop
from tests.support.project import ROOT

OBSERVANT = """
    import inspect, random, signal
    random.seed(1)
    options = ort.SessionOptions()
    s = load(options=options)
    print(call(s, 3).tobytes(), repr(s.end_profiling()), call(s, 20).tobytes())
    for each in (options, s.get_session_options()):
        print(each.enable_profiling, each.profile_file_prefix, inspect.signature(s.run))
    for mistake in (
        lambda: s.run(None, {}), lambda: s.run(None, 3), lambda: s.run(None), lambda: load(3),
        lambda: s.run(None, {"x": np.ones(3)}), lambda: load("absent"),
        lambda: s.run_with_iobinding(None),
    ):
        try:
            mistake()
        except Exception as error:
            print(repr(error), error.__context__)
    print(sys.path, sys.argv, random.random(), threading.active_count(), input())
    print([signal.getsignal(n) for n in range(1, 20)])
    print([each for each in os.environ.items() if each[0] not in ("PYTHONPATH", "ONNXTOP_CHANNEL")])
    print("last words", file=sys.stderr)
    call(s)
    sys.exit(7)
"""
SIGNALLED = """
    import signal
    heard = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: heard.append(number))
    call(load(), 5)
    print("ready", flush=True)
    while not heard:
        time.sleep(0.01)
    print("heard", flush=True)
    while signal.SIGUSR2 not in heard:
        time.sleep(0.01)
    print(*heard[:-1])
    sys.exit(5)
"""


def test_the_program_sees_and_says_what_it_would_alone(tmp_path):
    command = write_program(tmp_path, OBSERVANT)
    alone = subprocess.run(
        command, cwd=tmp_path, env=environment({}), input="typed", capture_output=True, text=True
    )
    watched = Watched(tmp_path, command, "--capture", status=7, input="typed")
    assert (watched.stdout, alone.stderr) == (alone.stdout, "last words\n")
    assert watched.stderr.startswith(alone.stderr)
    assert watched.counts() == (24, 1)


def test_the_sitecustomize_that_ours_hides_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MARK = 'theirs'")
    code = "call(load()); print(sys.modules['sitecustomize'].MARK)"
    watched = watch(tmp_path, code, env={"PYTHONPATH": str(tmp_path / "site")})
    assert (watched.stdout, watched.counts()) == ("theirs\n", (1, 1))


def bystanders(front):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [each for each in psutil.Process(front.pid).children() if each.name() == "cat"]
    return []


@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGTERM, os.kill), (signal.SIGUSR1, os.kill), (signal.SIGINT, os.killpg)],
)
def test_a_signal_reaches_the_program_once(account, number, send):
    front = started(account, SIGNALLED, start_new_session=True)
    (bystander,) = wait_until(lambda: bystanders(front))
    bystander.suspend()  # as on a machine so crowded that it gets no core for a while
    wait_until(lambda: bystander.status() == psutil.STATUS_STOPPED)
    send(front.pid, number)
    time.sleep(0.3)
    bystander.resume()
    assert front.stdout.readline() == "heard\n"
    if send is os.killpg:
        wait_until(lambda: set(bystanders(front)) - {bystander})
    front.send_signal(signal.SIGUSR2)
    stdout, stderr = front.communicate()
    assert (front.returncode, stdout) == (5, f"{number.value}\n")
    assert "Program: 5 calls" in stderr
    account.assert_nothing_is_left()


def test_a_program_that_dies_of_a_signal_is_still_reported(tmp_path):
    watched = watch(tmp_path, "call(load(), 3); os.kill(os.getpid(), 9)", status=137)
    assert watched.counts() == (3, 1)


def test_the_program_outlives_onnxtop_and_its_private_channel(account):
    code = """
        session = load()
        call(session, 2)
        print("ready", flush=True)
        wait_for("go")
        call(session, 70_000), call(session, batch=2), call(load())
        if not os.fork():
            call(session), os._exit(0)
        print("finished", os.wait()[1], repr(session.end_profiling()))
    """
    front = started(account, code, "--capture", umask=0)
    (channel,) = account.temporary.glob("onnxtop-*")
    assert stat.S_IMODE(channel.stat().st_mode) == 0o700
    front.kill()
    wait_until(lambda: not channel.exists())
    (account.folder / "go").touch()
    assert front.communicate() == ("finished 0 ''\n", "")
    assert not channel.exists()


@pytest.mark.parametrize(
    ("then", "has_nodes"),
    [
        ("call(s, 20)", True),
        ("call(s, 2); del s", True),
        ("call(s, 2); s.set_providers(['CPUExecutionProvider'])", True),
        ("s.end_profiling()", False),
    ],
)
def test_a_daemon_keeps_the_files_that_take_the_numbers_of_ours(tmp_path, then, has_nodes):
    code = f"""
        s = load()
        os.closerange(3, 100)
        files = [open(f"own-{{n}}", "w") for n in range(8)]
        {then}
        if not os.fork():
            [os.fstat(each.fileno()) for each in files], os._exit(0)
        assert os.wait()[1] == 0
        [print("mine", file=each, flush=True) for each in files]
        call(load())
    """
    assert bool(watch(tmp_path, code).frame().profile) is has_nodes
    assert [path.read_text() for path in tmp_path.glob("own-*")] == ["mine\n"] * 8


def test_options_that_two_threads_build_with_are_left_as_they_were(tmp_path):
    code = """
        import shutil
        shutil.copy("model.onnx", "second.onnx")
        options, core = ort.SessionOptions(), ort.capi._pybind_state.InferenceSession
        initialize = core.initialize_session
        second_began, first_ended = threading.Event(), threading.Event()
        second = threading.Thread(target=lambda: call(load("second.onnx", options=options), 20))

        def overlapping(*arguments):
            if threading.current_thread() is second:
                second_began.set(), first_ended.wait()
            else:
                second.start(), second_began.wait()
            initialize(*arguments)

        core.initialize_session = overlapping
        first = load(options=options)
        first_ended.set(), second.join(), call(first, 20)
        print(options.enable_profiling, options.profile_file_prefix)
    """
    watched = watch(tmp_path, code)
    assert watched.stdout == "False onnxruntime_profile_\n"
    assert watched.frame().profile.traced_runs == 7
    assert "another thread was building" in watched.frame("second").tracing.unavailable


def test_a_failure_in_the_hook_turns_it_off(tmp_path):
    code = """
        s = load()
        call(s, 3)
        sys.modules["onnxtop.profiler.hook.watched"].shape_of = None
        print(call(s, batch=2).shape, call(s, 20).shape, call(load()).shape)
    """
    watched = watch(tmp_path, code)
    assert watched.stdout == "(2, 8) (1, 8) (1, 8)\n"
    assert "the hook failed, and counts no more calls: TypeError" in watched.stderr
    assert watched.counts() == (3, 1)


def test_a_hook_that_cannot_be_loaded_says_so():
    code = "import sys; sys.modules['mmap'] = None; import onnxruntime; print('fine')"
    done = onnxtop("run", "--", sys.executable, "-c", code)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "fine\n", 1)
    assert "the hook could not be loaded into the program: ModuleNotFoundError" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "line"),
    [
        (["--", "no-such-command"], 127, "no-such-command: command not found"),
        (["--", "/"], 126, "cannot run /: Permission denied"),
        (["--"], 2, "name the program to watch"),
        (["--output-dir", "/dev/null", "--", "true"], 2, "it is not a folder"),
        (["--tracer=none", "--burst-every=1", "true"], 2, "nothing to trace"),
        (["sh", "-c", "exit 4"], 4, "the program never loaded ONNX Runtime"),
        ([sys.executable, "-c", "import onnxruntime"], 0, "built no session"),
    ],
)
def test_what_cannot_be_watched_gets_one_line(arguments, status, line):
    done = onnxtop("run", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert line in done.stderr


def test_the_hook_is_written_for_older_pythons():
    for path in (ROOT / "profiler/hook").rglob("*.py"):
        oldest = (3, 6) if path.stem == "sitecustomize" else (3, 10)
        assert ast.parse(path.read_text(), feature_version=oldest).body
