import itertools
import random

import pytest

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.lost_records import LostRecords
from onnxtop.profiler.backends.tracer import TracerUnavailableError


def sift(judge, *runs, may_differ=False, fit=lambda runs: [True] * len(runs)):
    """Each run is a word, with a letter for each kernel."""
    activities = [[Activity("kernel", name, 1, 2) for name in run] for run in runs]
    return judge.sift(activities, may_differ=may_differ, fit=fit)


def test_a_run_that_lacks_a_launch_is_incomplete():
    judge = LostRecords()
    assert sift(judge, "aba", "ab") == ([True, False], False)
    assert sift(judge, "aba", "aa", "", "baa") == ([True, False, False, True], False)


def test_the_longest_run_is_not_trusted_if_others_have_what_it_lacks():
    judge = LostRecords()
    assert sift(judge, "abce", "abde", "acde").is_whole == [False] * 3
    with pytest.raises(TracerUnavailableError, match="lost kernel records in 3 of 3 runs"):
        judge.refuse_many()


def test_what_one_run_alone_launches_does_not_condemn_the_others():
    judge = LostRecords()
    assert sift(judge, "xab", "ab", "ab").is_whole == [True] * 3
    assert sift(judge, "ab") == ([True], False)


def test_earlier_runs_are_retracted_once():
    judge = LostRecords()
    assert sift(judge, "a", "a", "a") == ([True] * 3, False)
    assert sift(judge, "ab", "ab") == ([True] * 2, True)
    assert sift(judge, "ab") == ([True], False)


def test_runs_of_a_model_that_branches_may_differ_but_not_be_empty():
    assert sift(LostRecords(), "ab", "ab", "c", "", may_differ=True).is_whole == [1, 1, 1, 0]


def test_runs_that_do_not_fit_the_program_count_as_lost_too():
    judge = LostRecords()
    sifted = sift(judge, "ab", "a", "ba", "ba", fit=lambda runs: [r[0].name == "a" for r in runs])
    assert sifted.is_whole == [True, False, False, False]
    with pytest.raises(TracerUnavailableError):
        judge.refuse_many()


def test_a_few_losses_do_not_end_the_tracer():
    judge = LostRecords()
    for _ in range(20):
        sift(judge, "ab", "ab", "a")
        judge.refuse_many()


@pytest.mark.parametrize("chance", [0, 0.002, 0.01, 0.25])
def test_random_losses_leave_only_whole_runs_or_end_the_tracer(chance):
    for seed in range(20):
        draw, judge, kept = random.Random(seed), LostRecords(), []
        program = "".join(draw.choices("abcdefgh", k=60))
        try:
            for _ in range(8):
                runs = ["".join(k for k in program if draw.random() >= chance) for _ in range(4)]
                is_whole, retracts = sift(judge, *runs)
                kept = [*([] if retracts else kept), *itertools.compress(runs, is_whole)]
                judge.refuse_many()
        except TracerUnavailableError:
            assert chance > 0.002
        else:
            assert (chance < 0.25, set(kept)) == (True, {program})


def test_runs_that_overlap_are_judged_too_and_can_give_a_tracer_up():
    def overlapping(*runs):
        activities = [[Activity("kernel", name, 1, 2) for name in run] for run in runs]
        return judge.sift_overlapping(activities, may_differ=False)

    judge = LostRecords()
    sift(judge, "aba", "aba")
    assert overlapping("aba", "axa", "ab") == [True, True, False]
    judge.refuse_many()
    assert overlapping("", "", "") == [False] * 3
    with pytest.raises(TracerUnavailableError, match="4 of 8 runs"):
        judge.refuse_many()
