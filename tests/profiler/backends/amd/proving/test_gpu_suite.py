"""`make test-gpu` over the stand-ins, to show that its tests can be run, and met, on AMD."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from onnxtop.profiler.model.source.resolving import resolve
from tests.gpu import models
from tests.profiler.backends.amd.program.placed import Subject
from tests.profiler.backends.amd.program.synthetic import Rules
from tests.support import wheels
from tests.support.cli import environment
from tests.support.project import ROOT

pytestmark = pytest.mark.amd

MS = 1_000_000
# /sys cannot be stood in for from outside the process.
PLUGIN = """
from onnxtop.profiler.backends.amd.sensors import sysfs
from onnxtop.profiler.frame import Device
sysfs.list_devices = lambda: [Device("amd", "AMD Instinct MI300X", 0, "0000:c1:00.0")]
"""


def run_suite(node, *arguments):
    """The names of the tests by how they ended, and all that pytest said."""
    (node.folder / "cards.py").write_text(PLUGIN)
    node.env["PYTHONPATH"] += f":{node.folder}"
    results = node.folder / "results.xml"
    options = ["-pcards", f"--junitxml={results}", f"--basetemp={node.folder}/tmp", *arguments]
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/gpu", *options]
    done = subprocess.run(
        command, cwd=ROOT, env=environment(node.env), capture_output=True, text=True
    )
    assert results.exists(), done.stdout + done.stderr
    endings = {}
    for case in ElementTree.parse(results).iter("testcase"):
        endings.setdefault(case[0].tag if len(case) else "passed", []).append(case.get("name"))
    return endings, done.stdout


@pytest.mark.timeout(1200)
def test_all_pass_under_migraphx_but_those_that_need_arithmetic(node):
    node.use_runtime(wheels.MIGRAPHX)
    node.set_faults("host-idles")
    resnet = Subject(resolve("sample:resnet50", lambda *stage: None), batch=64).compiled(Rules())
    node.script("input-64", resnet.encoded(debug_symbols=False), resnet.launches(), 2 * MS)
    products = Subject(Path(models.saved(node.folder, models.PRODUCTS))).compiled(Rules())
    small_softmax_large = [10 * MS, MS, 80 * MS]
    program = products.encoded(debug_symbols=False)
    for first_input in ("a-4096", "b-8192"):  # in the provider's order
        node.script(first_input, program, products.launches(), small_softmax_large)

    # Those need more outputs than a stand-in holds, a real memory's speed, and a steady host.
    unmet = "layers or first_depth or change_no_token"
    # Load and users' programs have tests of their own over the stand-ins.
    endings, said = run_suite(node, f"-knot ({unmet} or test_load.py or test_program.py)")
    assert endings.keys() == {"passed", "skipped", "failure"}, said
    assert endings["failure"] == [
        "test_the_logits_are_those_of_a_pass_with_no_cache[node by node]",
        "test_the_checks_pass[verify sample:resnet50]",
    ], said
    assert said.count("E       AssertionError: FAILED: MIGraphX is not within tolerance") == 2, said
    assert endings["skipped"] == [
        "test_the_logits_are_those_of_a_pass_with_no_cache[captured]",
        "test_a_cache_that_grows_gives_the_right_tokens[merged]",
        "test_a_cache_that_grows_gives_the_right_tokens[split]",
        "test_every_kernel_of_resnet_has_its_node",
        "test_a_kernel_goes_to_the_node_that_launched_it",
        "test_a_captured_graph_is_traced",
    ]


def test_a_provider_that_is_named_must_work(node):
    node.remove("libmigraphx_c*")
    assert run_suite(node, "-kchecks_pass")[0].keys() == {"skipped"}
    node.env["GPU_PROVIDER"] = "migraphx"
    endings, said = run_suite(node, "-kchecks_pass")
    assert (endings.keys(), "libmigraphx_c.so.3 was not found" in said) == ({"error"}, True)
