"""Every call is counted, however it is made and however its process ends."""

import shutil

import pytest
from msgspec.structs import replace

from onnxtop.profiler.analysis.findings import find
from tests.program.programs import MODEL, watch
from tests.support import graphs
from tests.support.cli import onnxtop


def test_each_shape_is_a_phase_and_the_snapshot_opens(tmp_path):
    code = "s = load(); call(s, 30); call(s, 20, batch=4); print('done')"
    watched = watch(tmp_path, code)
    snapshot = watched.snapshots["model"]
    assert watched.stdout == "done\n"
    assert watched.counts() == (50, 1)
    assert [(each["name"], each["inputs"], each["runs"]) for each in snapshot["phases"]] == [
        ("1x8", {"x": [1, 8]}, 30),
        ("4x8", {"x": [4, 8]}, 20),
    ]
    assert all(each["first_ms"] and each["median_ms"] for each in snapshot["phases"])
    assert snapshot["batch_size"] == 1
    assert watched.frame().program.traced_share == 30 / 50
    assert snapshot["rate"] == pytest.approx(snapshot["load"]["achieved_rate"] * 110 / 50)
    assert (tmp_path / "out/model.txt").read_text() in watched.stderr
    assert "Program: 50 calls" in onnxtop("show", tmp_path / "out/model.json").stdout


def test_every_way_to_call_a_session(tmp_path):
    code = """
        from onnxruntime.capi import _pybind_state as core
        s = load()
        s.run(output_names=["y"], input_feed={"x": [[0.0] * 8]})
        s.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(feed(2)["x"])})
        binding, x = s.io_binding(), feed(5)["x"]
        binding.bind_output("y")
        binding.bind_cpu_input("x", feed(3)["x"])
        s.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(feed(4)["x"]))
        binding.bind_output("y")
        s.run_with_iobinding(binding)
        binding.bind_input("x", "cpu", 0, np.float32, [5, 8], x.ctypes.data)
        binding.bind_output("y")
        s.run_with_iobinding(iobinding=binding)
        values, value = core.OrtValueVector(), ort.OrtValue.ortvalue_from_numpy(feed(6)["x"])
        values.push_back(value._ortvalue)
        cpu = ort.OrtDevice.make("cpu", 0)._get_c_device()
        results = core.OrtValueVector()
        s.run_with_ortvaluevector(ort.RunOptions(), ["x"], values, ["y"], results, [cpu])
        options, ended = ort.SessionOptions(), threading.Event()
        options.intra_op_num_threads = 2
        pooled, last = load(options=options), feed(7)
        pooled.run_async(None, last, lambda *_: ended.set(), None)
        ended.wait()
        os._exit(0)  # the callback's thread may still want the interpreter
    """
    phases = watch(tmp_path, code).snapshots["model"]["phases"]
    assert [(each["name"], each["runs"]) for each in phases] == [(f"{n}x8", 1) for n in range(1, 8)]


def test_a_known_shape_takes_the_short_way_whatever_holds_it(tmp_path):
    code = """
        s, x = load(), feed()["x"]
        sys.modules["onnxtop.profiler.hook.wire"].MOST_SHAPES = 1
        call(s, 20), call(s, batch=2)
        hook().begin = None
        for each in (x, x.tolist(), ort.OrtValue.ortvalue_from_numpy(x), feed(2)["x"]):
            s.run(None, {"x": each})
    """
    assert [each.timing.runs for each in watch(tmp_path, code).frame().phases] == [23, 2]


def test_workers_are_added_up_however_they_start_and_end(tmp_path):
    code = """
        import multiprocessing, subprocess

        def work():
            call(load(), 11)

        if __name__ == "__main__":
            session = load()
            call(session, 3)
            for method in ("fork", "spawn", "forkserver"):
                worker = multiprocessing.get_context(method).Process(target=work)
                worker.start()
                worker.join()
            if not os.fork():
                call(session, 100)
                os.kill(os.getpid(), 9)
            os.wait()
            subprocess.run([sys.executable, "-c", "import program; program.work()"])
            in_threads(4, lambda: call(session, 500))
    """
    assert watch(tmp_path, code).counts() == (3 + 4 * 11 + 100 + 2000, 6)


def test_models_are_told_apart_and_named_after_their_files(tmp_path):
    (tmp_path / "other").mkdir()
    shutil.copy(graphs.write(tmp_path, MODEL, w=(8, 8)), tmp_path / "other")
    code = """
        import pathlib
        call(load(), 2), call(load(pathlib.Path("model.onnx").absolute()), 3)
        call(load("other/model.onnx"), 7), call(load(open("model.onnx", "rb").read()), 9)
    """
    watched = watch(tmp_path, code)
    (of_bytes,) = watched.snapshots.keys() - {"model", "model-2"}
    assert [watched.counts(name)[0] for name in ("model", "model-2", of_bytes)] == [5, 7, 9]
    assert watched.frame("model-2").setup.model_name == "other/model.onnx"


def test_calls_are_counted_while_onnxtop_is_stopped(tmp_path):
    code = """
        session, rare, x = load(), load(open("model.onnx", "rb").read()), feed()
        os.kill(os.getppid(), 19)
        call(rare, 5)
        for _ in range(70_000):
            session.run(None, x)
        os.kill(os.getppid(), 18)
        wait_for_onnxtop(), call(rare, batch=2), wait_for_onnxtop(), call(rare)
    """
    watched = watch(tmp_path, code, "--tracer", "none")
    assert sorted(map(watched.counts, watched.snapshots)) == [(7, 1), (70_000, 1)]
    assert "calls went untimed while onnxtop was held up" in watched.stderr


def test_endless_shapes_make_few_phases(tmp_path):
    watched = watch(tmp_path, "s = load()\nfor n in range(1, 4201): call(s, batch=n)")
    frame = watched.frame()
    assert (len(frame.phases), frame.phases[-1].name) == (8, "other shapes")
    assert sum(each.timing.runs for each in frame.phases) == frame.program.calls == 4200
    assert frame.program.inferences == sum(range(4201))
    assert frame.profile
    assert watched.snapshots["model"]["overhead_ms"] is None  # the profile is of a few shapes
    assert "shape-switching" in watched.findings()


def test_time_outside_the_model_lowers_its_share(tmp_path):
    code = """
        s, began = load(), time.monotonic()
        call(s), time.sleep(0.4), call(s)
        print(time.monotonic() - began)
    """
    watched = watch(tmp_path, code)
    share = watched.snapshots["model"]["program"]["share_in_run"]
    assert 0 < share < 1 - 0.4 / float(watched.stdout)
    assert watched.snapshots["model"]["rate"] < 2 / 0.4


def test_a_fall_back_and_a_session_for_each_request_are_found(tmp_path):
    code = "for _ in range(10): call(load(providers=['CUDAExecutionProvider']))"
    watched = watch(tmp_path, code)
    assert watched.frame().setup.provider == "cpu"
    assert "not on CUDA" in watched.findings()["cpu-fallback"].headline
    # Whether the builds outweigh the calls is up to the scheduler.
    frame = replace(watched.frame(), program=replace(watched.frame().program, call_ms=0))
    (rebuilt,) = (each for each in find(frame) if each.kind == "session-rebuilt")
    assert "10 sessions for 10 calls" in rebuilt.evidence


@pytest.mark.parametrize("options", ["{'device_id': 0}", "[{'device_id': 0}]"])
def test_a_fall_back_for_options_that_do_not_fit_the_providers_is_found(tmp_path, options):
    providers = "['CUDAExecutionProvider', 'CPUExecutionProvider']"
    watched = watch(
        tmp_path, f"call(ort.InferenceSession('model.onnx', None, {providers}, {options}), 3)"
    )
    assert watched.counts() == (3, 1)
    assert "not on CUDA" in watched.findings()["cpu-fallback"].headline


def test_a_pool_of_sessions_on_the_providers_at_hand_is_no_fault(tmp_path):
    code = "[call(s) for s in [load(providers=ort.get_available_providers()) for _ in range(8)]]"
    assert not watch(tmp_path, code).findings().keys() & {"cpu-fallback", "session-rebuilt"}


@pytest.mark.parametrize("device", ["CPU", "CUDA"])
def test_genai_has_its_own_calls_counted_and_says_what_is_missing(tmp_path, device):
    (tmp_path / "onnxruntime_genai.py").write_text(
        "__version__ = '0.17.1'\n"
        "class Config:\n    def __init__(self, path): pass\n"
        f"class Model:\n    device_type = {device!r}\n    def __init__(self, config): pass\n"
        "class Generator:\n    def __init__(self, model, params): pass\n"
        "    def append_tokens(self, tokens): pass\n    def generate_next_token(self): pass\n"
    )
    code = """
        import onnxruntime_genai as og
        generator = og.Generator(og.Model(og.Config("phi")), None)
        generator.append_tokens([1, 2])
        [generator.generate_next_token() for _ in range(12)]
    """
    watched = watch(tmp_path, code)
    phases = {each["name"]: each["runs"] for each in watched.snapshots["phi"]["phases"]}
    assert phases == {"append_tokens": 1, "generate_next_token": 12}
    assert "there are no shapes, nodes" in watched.stderr
    assert f"Command: onnxtop perf {tmp_path}/phi --provider {device.lower()}\n" in watched.stderr
