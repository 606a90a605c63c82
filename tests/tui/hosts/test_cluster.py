"""`fleet` over three nodes, through a real sshd and a real Slurm, with faults put in."""

import json

import pytest

from tests.profiler.backends.amd.conftest import built_libraries, node  # noqa: F401
from tests.profiler.backends.amd.models import save_model
from tests.support.account import wait_until
from tests.support.cli import ONNXTOP
from tests.support.hosts.cluster import NODES

# The nodes share this machine's cores, so no test of their CPUs asks which is faster.
ON_CPUS = ["fleet", "model.onnx", "--threads", "1", "--threshold", "99", "--tracer", "none"]


def cards(done):
    return {(card["host"], card["device"]): card for card in json.loads(done.stdout)["cards"]}


def statuses(done):
    return {place: card["status"] for place, card in cards(done).items()}


def give_models(nodes, **weights):
    for name in NODES:
        save_model(nodes.add(name) / "model.onnx", weight=weights.get(name, 0.1))


def test_ssh_finds_the_wrong_card_and_keeps_a_row_for_each_host(
    network, ssh_in_network, nodes, run
):
    give_models(nodes, n2=0.11)
    hosts = ["--hosts", "n[1-3],down,stranger", "--remote-command", nodes.command]

    done = run(*ON_CPUS, *hosts, "--duration", 1, "--json", before=network.inside)

    assert done.returncode == 1
    assert statuses(done) == {
        ("n1", 0): "ok",
        ("n2", 0): "wrong",
        ("n3", 0): "ok",
        ("down", None): "unreachable",
        ("stranger", None): "unreachable",
    }
    assert "ssh-copy-id" in cards(done)["stranger", None]["cause"]
    wait_until(lambda: not nodes.runners())


def test_a_slurm_job_is_used_unasked_and_a_dead_node_stops_no_other(network, slurm, nodes, run):
    give_models(nodes)
    slurm.daemons["n3"].kill()
    job = [*network.inside, "salloc", "-N3", "--no-kill"]

    done = run(*ON_CPUS, "--remote-command", nodes.command, "--duration", 1, "--json", before=job)

    assert done.returncode == 1
    assert statuses(done) == {("n1", 0): "ok", ("n2", 0): "ok", ("n3", None): "unreachable"}
    assert "Communication connection failure" in cards(done)["n3", None]["cause"]


def test_a_job_that_was_asked_for_ends_however_onnxtop_does(network, slurm, nodes, run, start):
    give_models(nodes)
    refused = run(*ON_CPUS, "--srun", "-p absent", before=network.inside)
    assert refused.returncode == 2
    assert "nvalid partition" in refused.stderr

    flags = ["--srun", "-p gpu -N1", "--remote-command", nodes.command]
    screen = start([*network.inside, *ONNXTOP, *ON_CPUS, *flags])
    wait_until(lambda: screen.text and nodes.runners())
    screen.process.kill()

    wait_until(lambda: not nodes.processes(), nodes.processes)
    slurm.wait_until_idle()


@pytest.mark.amd
def test_slurm_gives_every_gpu_and_the_slow_and_the_wrong_are_found(
    account,
    network,
    slurm,
    nodes,
    node,  # noqa: F811
    run,
):
    faults = {"n1": "", "n2": "first-gpu-slow", "n3": "second-gpu-wrong"}
    node.script("x", b"\x80", ["mlir_convolution", "gemm_kernel"], [30_000_000, 20_000_000])
    for name, fault in faults.items():
        variables = node.env | {"DOUBLE_FAULTS": f"host-idles like-gpus {fault}"}
        # The stand-in for HIP reads only its own variable.
        login = "export HIP_VISIBLE_DEVICES=$ROCR_VISIBLE_DEVICES"
        save_model(nodes.add(name, login, **variables) / "model.onnx")
    layout = "-N3 -n6 --gpus-per-task=1"  # which would give one task only one GPU
    flags = ["--srun", layout, "--remote-command", nodes.command, "--threshold", 25]

    done = run("fleet", "model.onnx", *flags, "--json", "--output-dir", ".", before=network.inside)

    sound = {(name, gpu): "ok" for name in NODES for gpu in (0, 1)}
    assert statuses(done) == sound | {("n2", 0): "slow", ("n3", 1): "wrong"}, done.stdout
    assert done.returncode == 1
    assert "gemm_kernel takes" in cards(done)["n2", 0]["cause"]
    assert len({(name, card["pci_address"]) for (name, _), card in cards(done).items()}) == 6
    assert sorted(path.stem for path in account.snapshots()) == [f"{n}-{gpu}" for n, gpu in sound]
    slurm.wait_until_idle()
