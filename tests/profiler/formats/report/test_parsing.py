import html
import re
import textwrap

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.formats.report.dialect import (
    InstructionLine,
    Report,
    SummaryLine,
    report_text,
)
from onnxtop.profiler.formats.report.frames import frame_of_report
from onnxtop.profiler.formats.report.parsing import parse_reports
from onnxtop.profiler.formats.report.writing import write_report
from tests.support import frames
from tests.support.reports import (
    CURRENT,
    DETAILED_SUMMARY,
    FOOTER,
    INSTRUCTIONS,
    SUMMARY,
    UNITS_IN_LABELS,
    WITH_CHATTER,
    only_report,
)

OURS = write_report(frames.frame_of(frames.resnet(0.82, blocks=1), 1.77), detailed=True)
WHOLE_TEXTS = {
    "current": CURRENT,
    "detailed": f"{DETAILED_SUMMARY}\n{FOOTER}",
    "units in labels": UNITS_IN_LABELS,
    "ours": OURS,
}
whole_texts = pytest.mark.parametrize("text", WHOLE_TEXTS.values(), ids=WHOLE_TEXTS)


def figures(report):
    """Every number of a report, by its place. Wrapping can change the spaces in a name."""
    found = msgspec.structs.asdict(report)
    del found["details"]
    for line in (*found.pop("summary"), *found.pop("instructions")):
        name = line.name.replace(" ", "")
        for field, value in msgspec.structs.asdict(line).items():
            if not isinstance(value, str):
                found[type(line).__name__, name, field] = value
    return {place: value for place, value in found.items() if value is not None}


def each_line(change):
    return lambda text: "".join(f"{change(n, line)}\n" for n, line in enumerate(text.splitlines()))


def test_every_figure_of_the_current_dialect():
    report = only_report(CURRENT)
    assert msgspec.structs.replace(report, summary=(), instructions=()) == Report(
        *(16, 6820.61, 2.34583, 2.301, 13.7384, 2.46045, 2.34501, 2.37391, 2.39541, 2.62018),
        *(2.5, 0.0542455, -0.15417, 2, -7),
    )
    assert report.summary[2] == SummaryLine("@param", 0.000505, 2, 0.0002525, 1)
    assert report.instructions[1] == InstructionLine(
        "main:#output_0", "@param:main:#output_0 -> half_type, {16, 10}, {10, 1}", 0.000305, 1
    )
    assert (len(report.summary), len(report.instructions)) == (4, 5)


@pytest.mark.parametrize("text", [CURRENT, DETAILED_SUMMARY, FOOTER, SUMMARY, INSTRUCTIONS, OURS])
def test_what_is_read_is_written_back_unchanged(text):
    assert report_text(only_report(text)) == text


def test_units_in_labels_say_the_same():
    assert only_report(UNITS_IN_LABELS) == only_report(FOOTER)
    assert report_text(only_report(FOOTER), units_in_labels=True) == UNITS_IN_LABELS


@pytest.mark.parametrize(
    ("line", "rate"),
    [
        ("Rate: 68.25/sec", 68.25),
        ("Rate: 68.25inferences/sec", 68.25),
        ("Rate: 1.23457e+06 inferences/sec", 1234570),
        ("Rate: 6,820.61 inferences/sec", 6820.61),
        ("Rate: 6820,61 inferences/sec", None),
        ("Rate: -5 inferences/sec", None),
        ("Rate: inf inferences/sec", None),
        ("Rate: 1e+999 inferences/sec", None),
        ("Learning Rate: 0.001", None),
    ],
)
def test_rates(line, rate):
    assert only_report(f"{line}\nTotal time: 2ms\n").rate == rate


def test_the_oldest_dialect_has_no_counts():
    report = only_report("Summary:\ngpu::gemm: 0.25ms, 62.5%\nload: 0.15ms, 38%\n\nRate: 9/sec\n")
    assert report.summary[0] == SummaryLine("gpu::gemm", 0.25, None, None, 62.5)
    assert report.batch_size is None


def test_return_submodules_symbols_and_dynamic_shapes():
    report = only_report(
        "main:@0 = if(c), [then, else] -> [float_type, {2}, {1}], target_id=0: 0.5ms, 67%\n"
        "@1 = @return(@0)then:@0 = relu(x) -> dynamic, float_type, {[ 1, 4, {2} ]}"
        " # odd: 9ms, name: 0.25ms, 34%\n"
        "else:@0 = neg(x) -> float_type, {2}, {1}: -nanms, -nan%\n"
        "else:@1 = @return(else:@0)Summary:\n"
        "neg: -nanms / 1 = -nanms, -nan%\n"
        "if: 0.5ms / 1 = 0.5ms, 67%\n"
    )
    times = {line.name: line.time_ms for line in (*report.instructions, *report.summary)}
    assert times == {"main:@0": 0.5, "then:@0": 0.25, "if": 0.5}


def test_several_reports_of_any_parts():
    time_command = "Total time: 1.5ms\n"
    parts = [time_command, FOOTER, WITH_CHATTER, OURS, FOOTER, SUMMARY, DETAILED_SUMMARY]
    assert parse_reports("".join(parts)) == [only_report(part) for part in parts]


def test_chatter_is_not_read():
    assert only_report(WITH_CHATTER) == only_report(CURRENT)
    assert only_report(f"Compile Total time: 9ms\nMine says: {FOOTER}") == only_report(FOOTER)
    assert only_report(f"{SUMMARY}Compilation time: 12ms\n") == only_report(SUMMARY)
    assert parse_reports("Batch size: 32\nLearning Rate: 0.1\nloading took: 5ms, 3%\n") == []


PASTES = {
    "indented": each_line(lambda n, line: f"\t  {line}  "),
    "quoted in mail": each_line(lambda n, line: f"> > {line}"),
    "GitHub Actions": each_line(lambda n, line: f"2026-01-02T03:04:{n:02}.1234567Z {line}"),
    "driver's logger": each_line(
        lambda n, line: f"2026-01-02 03:04:05.{n:06} [INFO] [main.cpp:{n * 7}] {line}"
    ),
    "Python's logging": each_line(lambda n, line: f"INFO:root:{line}"),
    "syslog": each_line(lambda n, line: f"Jan  2 03:04:{n:02} node7 bench[4242]: {line}"),
    "docker build": each_line(lambda n, line: f"#12 {n * 1.7:.3f} {line}"),
    "compose": each_line(lambda n, line: f"bench-1  | {line}"),
    "srun": each_line(lambda n, line: f"0: {line}"),
    "grep -n": each_line(lambda n, line: f"logs/run.log:{n}:{line}"),
    "cat -n": each_line(lambda n, line: f"{n + 1:6}\t{line}"),
    "coloured": each_line(lambda n, line: f"\x1b[1;32m{line}\x1b[0m\x1b[K"),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "fenced": lambda text: f"Here is mine:\n```\n{text}```\nIs that slow?",
    "HTML source": lambda text: f"<pre><code>{html.escape(text)}</code></pre>",
    "HTML twice": lambda text: html.escape(html.escape(text)),
    "HTML breaks": lambda text: html.escape(text).replace(" ", "&nbsp;").replace("\n", "<br />"),
    "one paragraph": lambda text: " ".join(text.split()),
    "typeset": lambda text: (
        text.replace(" ", "\xa0").replace(" -", " \u2212").replace(":", ":\u200b")
    ),
    "Markdown": lambda text: text.replace("_", "\\_").replace("Rate:", "**Rate:**"),
}


@whole_texts
@pytest.mark.parametrize("paste", PASTES.values(), ids=PASTES)
def test_pastes(text, paste):
    assert figures(only_report(paste(text))) == figures(only_report(text))


@pytest.mark.parametrize("paste", PASTES.values(), ids=PASTES)
def test_pastes_with_chatter(paste):
    assert figures(only_report(paste(WITH_CHATTER))) == figures(only_report(CURRENT))


WRAPS = {
    "terminal": lambda line, width: [line[at : at + width] for at in range(0, len(line), width)],
    "mail": lambda line, width: textwrap.wrap(line, width, break_on_hyphens=False),
}


@whole_texts
@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_wrapped_at_any_width(text, wrap):
    for width in range(40, 140):
        wrapped = each_line(lambda n, line, width=width: "\n".join(wrap(line, width)))(text)
        assert figures(only_report(wrapped)) == figures(only_report(text)), width


def assert_nothing_is_misread(damaged, text):
    whole = figures(only_report(text)).items()
    for report in parse_reports(damaged):
        assert figures(report).items() <= whole, damaged


@whole_texts
@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_file_cut_anywhere_gives_no_wrong_number(text, ending):
    text = text[max(0, text.find("Summary:")) :].partition("\nMeasured")[0]
    for length in range(len(text)):
        assert_nothing_is_misread(text[:length] + ending, text)


@whole_texts
def test_lines_cut_at_any_column_give_no_wrong_number(text):
    for width in range(10, 140):
        assert_nothing_is_misread(each_line(lambda n, line, w=width: line[:w])(text), text)


@pytest.mark.parametrize("paste", ["GitHub Actions", "cat -n", "grep -n", "srun", "docker build"])
def test_a_log_that_a_terminal_wrapped_gives_no_wrong_number(paste):
    for width in range(60, 140):
        wrap = each_line(lambda n, line, w=width: "\n".join(WRAPS["terminal"](line, w)))
        assert_nothing_is_misread(wrap(PASTES[paste](CURRENT)), CURRENT)


def test_what_precedes_a_cut_is_kept_and_the_cut_is_told():
    damaged = []
    (report,) = parse_reports(FOOTER[: FOOTER.index("583ms")], damaged.append)
    assert (report.batch_size, report.rate, report.total_time_ms) == (16, 6820.61, None)
    assert damaged == ["Total time: 2.34"]
    cut_count = only_report("Summary:\ngpu::gemm: 8.738ms / 7")
    assert cut_count.summary == (SummaryLine("gpu::gemm", 8.738),)


@pytest.mark.parametrize(
    ("clean", "grouped"),
    [
        *(("size: 1024", f"size: 1{mark}024") for mark in ",' _\u202f"),
        ("/ 2048 =", "/ 2,048 ="),
        ("Rate: 1234567 ", "Rate: 1,234,567 "),
        ("Max: 1373.84ms", "Max: 1,373.84ms"),
    ],
)
def test_thousands_are_read_where_their_mark_cannot_be_a_decimal_one(clean, grouped):
    text = CURRENT.replace("size: 16", "size: 1024").replace("/ 2 =", "/ 2048 =")
    text = text.replace("6820.61", "1234567").replace("13.7384", "1373.84")
    assert clean in text
    assert parse_reports(text.replace(clean, grouped), pytest.fail) == [only_report(text)]


@pytest.mark.parametrize("text", [CURRENT, FOOTER, UNITS_IN_LABELS])
@pytest.mark.parametrize("doubtful", ["2,5", "1.234,5", "1 2"])
def test_any_figure_that_is_left_out_is_told(text, doubtful):
    for number in re.finditer(r"(?<=[:(,=/] )[\d.e-]+(?=ms|%(?![,)])|%, -| inf| =|$)", text, re.M):
        edited, damaged = text[: number.start()] + doubtful + text[number.end() :], []
        parse_reports(edited, damaged.append)
        assert [doubtful in line for line in damaged] == [True], edited


@pytest.mark.parametrize("batch", ["1.000", "1,02", "1k"])
def test_a_doubtful_batch_size_is_told(batch):
    damaged = []
    (report,) = parse_reports(FOOTER.replace("size: 16", f"size: {batch}"), damaged.append)
    assert (report.batch_size, damaged) == (None, [f"Batch size: {batch}"])


def test_a_last_number_with_no_unit_is_whole_if_the_rate_bears_it_out():
    text = "Batch size: 4\nRate (inf/sec): 1600\nTotal time (ms): 2.5"
    assert only_report(text).total_time_ms == 2.5


def test_the_end_of_an_instruction_is_no_group():
    assert only_report(CURRENT[CURRENT.index("{10, 1}: 0.687") :]).summary[0].time_ms == 1.81234


@pytest.mark.parametrize(
    "piece",
    [" ", "1", ":", "(", "[", "<a ", "&", "@1 = ", ": 1ms, ", "Rate: ", "= @return(", "a\n"],
)
def test_a_huge_hostile_line_ends(piece):
    """Anything quadratic would outlast the suite's time limit."""
    text = f"Summary:\n@1 = a[{piece * (200_000 // len(piece))}\n{FOOTER}"
    report = parse_reports(text)[-1]
    assert frame_of_report(report).timing.total_ms == 2.34583


@given(st.lists(st.sampled_from([*CURRENT.split(" "), "\n", "\n", " ", "0", "-", "1e+30"])))
def test_any_jumble_of_a_report_can_be_shown(words):
    for report in parse_reports("".join(words)):
        assert write_report(frame_of_report(report)).endswith("\n")


PUBLIC = {  # batch, rate, total time, groups and instructions of each report
    "01": [(None, 2866.1, 0.348906, 11, 20)],
    "02": [(64, 2245.41, 28.5025, 0, 0), (64, 5176.15, 12.3644, 0, 0)],
    "03": [(None, None, None, 21, 0)],
    "04": [(1, 115.075, 8.68999, 21, 0)],
    "07": [(16, 1337.84, 11.9596, 0, 0)],
    "08": [(16, 1337.84, 11.9596, 0, 0)],
    "09": [(None, None, None, 10, 0)],
    "11": [(None, 1695.36, 0.589847, 0, 0)],
    "12": [(1, 898.852, 1.11253, 0, 0)],
    "13": [(1, 83845.5, 0.0119267, 3, 5), (1, 99657.6, 0.0100344, 3, 5)],
    "16": [],
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_reports(public_data, name):
    text = (public_data / "reports" / f"{name}.txt").read_text()
    wraps = [
        each_line(lambda n, line, wrap=wrap, width=width: "\n".join(wrap(line, width)))
        for wrap in WRAPS.values()
        for width in (60, 72, 80, 100, 120)
    ]
    for number, paste in enumerate((str, *PASTES.values(), *wraps)):
        found = [
            (
                each.batch_size,
                each.rate,
                each.total_time_ms,
                len(each.summary),
                len(each.instructions),
            )
            for each in parse_reports(paste(text))
        ]
        assert found == PUBLIC[name], number
