import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.monitor.remote.launchers import through_template
from onnxtop.profiler.workflows.fleet.hosts import MAX_HOSTS, expand_hosts, read_hosts
from onnxtop.profiler.workflows.fleet.slurm import enclosing_job, gpus_by_node

FILE = "# rack 1, café\ngpu[01-02]  slots=8\n\nme@login # the last\n"


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("a,b, c a", "a b c"),
        ("gpu[08-11]", "gpu08 gpu09 gpu10 gpu11"),
        ("n[9-10, 007],x", "n9 n10 n007 x"),
        ("r[1-2]n[1-2].ib", "r1n1.ib r1n2.ib r2n1.ib r2n2.ib"),
        ("me@10.0.0.[1-2],pod/web-0,fd00::1", "me@10.0.0.1 me@10.0.0.2 pod/web-0 fd00::1"),
    ],
)
def test_lists_and_ranges(text, hosts):
    assert read_hosts(text) == hosts.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" , ", "no host is named"),
        ("n[3-1]", "rising range"),
        ("n[]", "rising range"),
        ("n[a-c]", "rising range"),
        ("n[1-2", "not a host's name"),
        ("a,-oProxyCommand", "not a host's name"),
        ("n[1-999999999]", "at most 1,024 hosts"),
        ("n" + "[1-999]" * 40, "at most 1,024 hosts"),
        ("a[1-600],b[1-600]", "at most 1,024 hosts"),
        ("./absent", "cannot read the hosts in ./absent: No such file"),
    ],
)
def test_bad_lists_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_hosts(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "hosts").write_bytes(FILE.replace("\n", line_end).encode(encoding))
    assert read_hosts(str(tmp_path / "hosts")) == ["gpu01", "gpu02", "me@login"]


def test_a_file_with_no_end_is_refused():
    with pytest.raises(InputError, match="over the limit of 256 KiB"):
        read_hosts("/dev/zero")


@given(st.text("ab01[]-, \n;$", max_size=20))
def test_any_text_gives_safe_names_or_a_refusal(text):
    with contextlib.suppress(InputError):
        hosts = expand_hosts(text)
        assert 0 < len(hosts) <= MAX_HOSTS
        assert all(host[0].isalnum() and set(host) <= set("ab0123456789-") for host in hosts)


def test_a_launcher_is_words_with_the_host_filled_in():
    launcher = through_template("kubectl exec -i 'pod/{host}' --", "web-0", "'/my env/onnxtop'")
    expected = ("kubectl", "exec", "-i", "pod/web-0", "--", "/my env/onnxtop", "--agent")
    assert launcher.arguments == expected


def test_a_job_tells_its_nodes_and_their_gpus():
    details = """JobId=7 JobName=x
       NodeList=a[1-2],b,c,d
       JOB_GRES=gpu:11
         Nodes=a[1-2] CPU_IDs=0-3,8 Mem=1 GRES=gpu:2(IDX:0-1)
         Nodes=b CPU_IDs=0 Mem=0 GRES=gpu:mi300x:4(IDX:0,2-4),gpu:1g.10gb:3(IDX:5-7),nic:1
         Nodes=c CPU_IDs=0 Mem=0 GRES=
         Nodes=d CPU_IDs=0 Mem=0 GRES=gpu:4090:1(IDX:0)
    """
    assert gpus_by_node(details) == {"a1": 2, "a2": 2, "b": 7, "c": 0, "d": 1}


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        ({}, "7"),
        ({"SLURM_STEP_NUM_TASKS": "4"}, None),
        ({"SLURM_SCRIPT_CONTEXT": "prolog_slurmd"}, None),
    ],
)
def test_only_a_jobs_own_script_spreads_over_its_nodes(monkeypatch, tmp_path, variables, job):
    (tmp_path / "srun").touch(0o755)
    monkeypatch.setattr("os.environ", {"SLURM_JOB_ID": "7", "PATH": str(tmp_path)} | variables)
    assert enclosing_job() == job
