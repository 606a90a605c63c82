"""The commands, on a program that the real provider saves through the stand-in."""

import json

import onnx
import pytest

from tests.profiler.backends.amd.program import mnist
from tests.support.cli import onnxtop

NO_NODES = "kernels have no shapes or nodes: "


def test_show_lists_a_program_and_keeps_its_names_harmless(tmp_path):
    saved = mnist.saved()
    saved.parameter("\x1b[2J", [1])
    (tmp_path / "mnist.mxr").write_bytes(saved.encoded())
    done = onnxtop("show", tmp_path / "mnist.mxr")
    assert (done.returncode, done.stderr) == (0, "")
    assert "\n@20 = @return(@19) # @output_0:Plus214_Output_0\n" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("version", "flags", "cause"), [(9, [], "is in version 9"), (8, ["--json"], "needs times")]
)
def test_show_says_why_it_cannot(tmp_path, version, flags, cause):
    (tmp_path / "mnist.mxr").write_bytes(mnist.saved().encoded(version=version))
    done = onnxtop("show", tmp_path / "mnist.mxr", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.amd
def test_mnist_has_its_nodes_from_perf_to_configs(node):
    onnx.save(mnist.model(), node.folder / "model.onnx")
    node.script("Input3", mnist.saved().encoded(debug_symbols=False), mnist.saved().launches())
    frame = node.measure("--save", "mnist.txt")
    sources = [each.compiled.sources for each in frame.profile.instructions]
    assert [[source.name for source in each] for each in sources] == mnist.NODES
    assert not any(note.startswith(NO_NODES) for note in frame.setup.notes)

    (shown,) = json.loads(node.onnxtop("show", "mnist.txt", "--detailed", "--json").stdout)
    assert len(shown["summary"]) == 5
    done = node.onnxtop("configs", "--snapshot", "mnist.txt")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.amd
@pytest.mark.parametrize(
    ("program", "extra", "cause"),
    [
        (mnist.saved().encoded(version=9), [], "is in version 9"),
        (mnist.saved().encoded()[:9000], [], "or is not a MIGraphX program"),
        (mnist.saved().encoded(), ["stranger"], "stranger ran, and is not in the program"),
    ],
    ids=["unknown", "damaged", "contradicted"],
)
def test_a_program_of_no_use_leaves_a_note_and_the_kernels(node, program, extra, cause):
    onnx.save(mnist.model(), node.folder / "model.onnx")
    launches = mnist.saved().launches() + extra
    node.script("Input3", program, launches)
    frame = node.measure()
    assert [each.group for each in frame.profile.instructions] == launches
    assert not any(each.node for each in frame.profile.instructions)
    (note,) = (each for each in frame.setup.notes if each.startswith(NO_NODES))
    assert cause in note
