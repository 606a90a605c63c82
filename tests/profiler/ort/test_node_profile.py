import json

from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.frame import Tensor
from onnxtop.profiler.ort.node_profile import parse_profile


def event(name, start_us, duration_us, op=None, *, escaped=True):
    arguments = {"op_name": op, "output_type_shape": [{"float": [2, 3]}]} if op else {}
    name += "_kernel_time" if op else ""
    quoted = json.dumps(name) if escaped else f'"{name}"'
    return (
        f'{{"cat" : "Node","pid" :1,"dur" :{duration_us},"ts" :{start_us},"ph" : "X",'
        f'"name" :{quoted},"args" : {json.dumps(arguments)}}}'
    )


def profile(*events):
    return ("[\n" + ",\n".join(events) + "\n]\n").encode()


def test_a_loop_keeps_only_the_time_outside_its_body():
    (run,) = parse_profile(
        profile(
            event("before", 1, 4, "Relu"),
            event("inner", 12, 20, "MatMul"),
            event("SequentialExecutor::Execute", 11, 22),
            event("inner", 41, 20, "MatMul"),
            event("SequentialExecutor::Execute", 40, 22),
            event("loop", 10, 60, "Loop"),
            event("SequentialExecutor::Execute", 0, 75),
            event("model_run", 0, 80),
        ),
        origin_ns=5,
    )
    assert (run.start_ns, run.duration_ns) == (5, 80_000)
    assert [(node.name, node.own_ns, node.parent and node.parent.name) for node in run.nodes] == [
        ("before", 4000, None),
        ("loop", 16_000, None),
        ("inner", 20_000, "loop"),
        ("inner", 20_000, "loop"),
    ]
    assert run.nodes[0].tensors() == ((), (Tensor("float32", (2, 3)),))


def test_a_run_that_the_event_limit_cut_short_is_left_out():
    text = profile(event("a", 1, 1, "Sin"), event("model_run", 0, 3), event("a", 5, 1, "Sin"))
    assert len(parse_profile(text)) == 1


@given(st.text())
def test_any_name_survives(name):
    (run,) = parse_profile(profile(event(name, 1, 1, "Sin"), event("model_run", 0, 3)))
    assert [node.name for node in run.nodes] == [name]


@given(st.text('ab"\n\x1b[]{},').map(lambda name: f"{name}\\x"))
def test_names_that_older_runtimes_leave_unescaped_survive(name):
    text = profile(event(name, 1, 1, "Sin", escaped=False), event("model_run", 0, 3))
    assert [node.name for node in parse_profile(text)[0].nodes] == [name]


@given(st.integers(0, 200), st.binary(max_size=8))
def test_damage_loses_events_and_raises_nothing(place, noise):
    text = profile(event("a", 1, 1, "Sin"), event("model_run", 0, 3))
    runs = parse_profile(text[:place] + noise + text[place:])
    assert sum(len(run.nodes) for run in runs) <= 1


def on_thread(thread, *events):
    return [each.replace('"pid" :1,', f'"pid" :1,"tid" :{thread},') for each in events]


def test_runs_that_overlap_keep_their_own_nodes():
    (a, a_ends), (b, b_ends) = (
        on_thread(thread, event(name, 1, 4, "Relu"), event("model_run", 0, 9))
        for thread, name in ((7, "a"), (8, "b"))
    )
    runs = parse_profile(profile(a, b, a_ends, b_ends))
    assert [(run.thread, [node.name for node in run.nodes]) for run in runs] == [
        (7, ["a"]),
        (8, ["b"]),
    ]


def test_a_run_has_the_nodes_that_a_pool_of_threads_executed():
    pool, caller = on_thread(5, event("a", 1, 4, "Relu")), on_thread(7, event("model_run", 0, 9))
    (run,) = parse_profile(profile(*pool, *caller))
    assert [node.name for node in run.nodes] == ["a"]
