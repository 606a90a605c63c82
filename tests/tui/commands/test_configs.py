# ruff: noqa: E501 (a table of cases reads best with one to a line)
import msgspec
import numpy as np
import pytest

from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.formats.snapshot.writing import save_snapshot_as
from onnxtop.profiler.model.source import hub
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.cli import main
from tests.support import decoders, frames
from tests.support.cli import onnxtop
from tests.support.graphs import decoder, parse, write

NCHW = "-F 1 -f GNC01 -I NGC01 -O NGC01"
F32 = "-t f32 -out_datatype f32"


@pytest.fixture
def configs(capsys):
    def run(*arguments):
        assert main(["configs", *map(str, arguments)]) == 0
        heading, *lines = capsys.readouterr().out.splitlines()
        assert heading.endswith(".onnx")
        return lines

    return run


def test_resnet50_shares_twenty_convolutions_with_rocmlirs_list(configs, public_data):
    published = (public_data / "configs" / "resnet50.conv").read_text().splitlines()
    lines = configs("sample:resnet50", "--kind", "conv")
    assert (len(lines), len(set(lines) & set(published))) == (23, 20)


def test_bert_has_the_published_gemms_but_for_the_merged_one(configs, public_data):
    text = (public_data / "configs" / "bert_base_cased.gemm").read_text()
    published = {line for line in text.splitlines() if F32 in line and "-n 2304" not in line}
    lines = configs("sample:bert-base", "--kind", "gemm", "--dim-param", "@sequence", 384)
    assert set(lines) == published


@pytest.mark.parametrize(
    ("x", "body", "w", "line"),
    [
        ("2, 8, 9, 7", "Conv<group = 4, pads = [1, 2, 1, 2], strides = [2, 1], dilations = [1, 2]>", (12, 2, 3, 5), f"conv {NCHW} -n 2 -c 8 -H 9 -W 7 -k 12 -y 3 -x 5 -p 1 -q 2 -u 2 -v 1 -l 1 -j 2 -g 4"),
        ("1, 8, 3000", "Conv<pads = [1, 1], strides = [2]>", (4, 8, 3), f"conv {NCHW} -n 1 -c 8 -H 3000 -W 1 -k 4 -y 3 -x 1 -p 1 -q 0 -u 2 -v 1 -l 1 -j 1 -g 1"),
        ("1, 3, 8, 8", 'Conv<auto_pad = "SAME_UPPER">', (4, 3, 3, 3), f"conv {NCHW} -n 1 -c 3 -H 8 -W 8 -k 4 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -g 1"),
        ("1, 3, 8, 8", 'Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>', (4, 3, 3, 3), f"conv {NCHW} -n 1 -c 3 -H 9 -W 9 -k 4 -y 3 -x 3 -p 0 -q 0 -u 2 -v 2 -l 1 -j 1 -g 1"),
        ("1, 3, 8, 8, 8", "Conv", (4, 3, 3, 3, 3), "# left out, being a 3-D convolution: Conv 'n'"),
        ("1, 3, 8, 8", "ConvTranspose", (3, 4, 3, 3), "# left out, being a transposed convolution: ConvTranspose 'n'"),
        ("8, 5", "Gemm<transA = 1, transB = 1>", (3, 8), f"{F32} -transA true -transB true -g 1 -m 5 -n 3 -k 8"),
        ("2, 4, 5, 8", "MatMul", (8, 3), f"{F32} -transA false -transB false -g 1 -m 40 -n 3 -k 8"),
        ("2, 4, 5, 8", "MatMul", (1, 1, 8, 3), f"{F32} -transA false -transB false -g 1 -m 40 -n 3 -k 8"),
        ("2, 4, 5, 8", "MatMul", (4, 8, 3), f"{F32} -transA false -transB false -g 8 -m 5 -n 3 -k 8"),
        ("2, 5, 8", "com.microsoft.MultiHeadAttention<num_heads = 2>", (2, 7, 8), "-t f32 -transQ false -transK true -transV false -transO false -g 4 -seq_len_q 5 -seq_len_k 7 -head_dim_qk 4 -head_dim_v 4"),
    ],
)  # fmt: skip
def test_each_operator_gets_its_line(configs, tmp_path, x, body, w, line):
    text = f"(float[{x}] x) => (float[] y) {{ [n] y = {body}(x, w) }}"
    assert configs(write(tmp_path, text, w=w)) == [line]


def test_an_attention_is_found_among_plain_operators(configs, tmp_path):
    (line,) = configs(write(tmp_path, decoder()), "--kind", "attention", "--batch", 3, "--fp16")
    assert line == (
        "-t f16 -transQ false -transK true -transV false -transO false "
        "-g 3 -seq_len_q 1 -seq_len_k 128 -head_dim_qk 4 -head_dim_v 4"
    )


def test_grouped_query_attention_attends_to_its_cache_and_the_new_token(configs, tmp_path):
    text = """(float[b, seq, 64] q, float[b, seq, 32] k, float[b, 2, past, 16] cache, int32[b] last,
        int32 total) => (float[] y) { y, keys, values = com.microsoft.GroupQueryAttention
        <num_heads = 4, kv_num_heads = 2>(q, k, k, cache, cache, last, total) }"""
    [line] = configs(write(tmp_path, text), "--kind", "attention", "--kind", "conv")
    assert line.endswith("-g 4 -seq_len_q 1 -seq_len_k 128 -head_dim_qk 16 -head_dim_v 16")


def test_a_size_that_depends_on_the_data_is_a_comment(configs, tmp_path):
    text = """(float[99] x) => (float[] y) {
        i = NonZero(x) f = Cast<to = 1>(i) y = MatMul(w, f) }"""
    model = parse(text, w=(3, 1))
    model.graph.node[-1].name = "a\nb\x1b[2J"
    (line,) = configs(write(tmp_path, model))
    assert line.startswith("# left out, being of a size that is not known")
    assert line.isprintable()


@pytest.mark.parametrize(
    ("flags", "conv", "gemm"),
    [
        (["--fp16"], "convfp16 ", "-t f16 -out_datatype f16 "),
        (["--bf16"], "convbfp16 ", "-t bf16 -out_datatype bf16 "),
        (["--fp16", "--int8"], "convint8 ", "-t i8 -out_datatype i32 "),
        (["--fp8"], "convfp8 ", "-t fp8 -out_datatype f32 "),
    ],
)
def test_precision_flags_set_the_types(configs, flags, conv, gemm):
    *convolutions, product = configs("sample:tiny", *flags)
    assert [line[: len(conv)] for line in convolutions] == [conv] * 3
    assert product.startswith(gemm)


@pytest.mark.parametrize(
    ("body", "computed"),
    [
        ("q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) b = DequantizeLinear(w, s, z) y = MatMul(a, b)", "i8"),
        ("b = DequantizeLinear(w, s, z) y = MatMul(x, b)", "f32"),
        ("q = QuantizeLinear(x, s, z) i = MatMulInteger(q, w) y = Cast<to = 1>(i)", "i8"),
        ("q = QuantizeLinear(x, s, z) i = QLinearMatMul(q, s, z, w, s, z, s, z) y = Cast<to = 1>(i)", "i8"),
    ],
)  # fmt: skip
def test_types_come_from_the_graph_not_the_file_name(configs, tmp_path, body, computed):
    weights = {"w": np.ones((8, 3), np.int8), "s": np.float32(0.1), "z": np.int8(0)}
    path = write(tmp_path, f"(float[5, 8] x) => (float[] y) {{ {body} }}", "int8.onnx", **weights)
    (line,) = configs(path)
    assert line.startswith(f"-t {computed} ")
    assert line.endswith("-g 1 -m 5 -n 3 -k 8")


def test_onnx_runtime_is_not_needed(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError")
    done = onnxtop("configs", "sample:tiny", "--fp16", env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stdout.count("convfp16")) == (0, 3)


def test_output_dir_has_one_file_a_kind_and_overwrites_none(tmp_path):
    folder = tmp_path / "new" / "configs"
    assert onnxtop("configs", "sample:tiny", "--output-dir", folder).returncode == 0
    assert sorted(file.name for file in folder.iterdir()) == ["tiny.conv", "tiny.gemm"]
    assert (folder / "tiny.gemm").read_text() == (
        f"#tiny.onnx\n{F32} -transA false -transB true -g 1 -m 1 -n 10 -k 16\n"
    )
    again = onnxtop("configs", "sample:tiny", "--output-dir", folder)
    assert again.returncode == 2
    assert "exists already" in again.stderr


def test_a_snapshot_gives_the_settings_and_the_order(configs, capsys, tmp_path):
    saved = tmp_path / "run.txt"
    onnxtop("perf", "sample:tiny", "--provider", "cpu", "--batch", 2, "-n", 2, "--save", saved)
    (frame,) = read_frames(saved)
    replace = msgspec.structs.replace
    later_is_slower = tuple(
        replace(instruction, time_ms=place)
        for place, instruction in enumerate(frame.profile.instructions)
    )
    without_nodes = tuple(replace(instruction, node=None) for instruction in later_is_slower)
    for name, instructions in (("timed.txt", later_is_slower), ("untimed.txt", without_nodes)):
        profile = replace(frame.profile, instructions=instructions)
        save_snapshot_as(replace(frame, profile=profile), tmp_path / name)

    stem, wide, narrow = configs("sample:tiny", "--batch", 2, "--kind", "conv")
    assert configs("--snapshot", tmp_path / "timed.txt", "--kind", "conv") == [narrow, wide, stem]

    assert main(["configs", "--snapshot", str(tmp_path / "untimed.txt"), "--kind", "conv"]) == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1:] == [wide, stem, narrow]
    assert "ordered by FLOPs" in printed.err


def test_only_a_model_that_the_user_names_is_downloaded(configs, capsys, tmp_path, monkeypatch):
    address, downloads = "hf://someone/net/model.onnx", []
    model = write(tmp_path, "(float[2, 4] x) => (float[2, 8] y) { y = MatMul(x, w) }", w=(4, 8))
    monkeypatch.setattr(
        hub.Repository, "download", lambda _, file, **__: downloads.append(str(file)) or model
    )
    for name, measured in (("here.txt", model), ("elsewhere.txt", address)):
        setup = frames.setup(model_path=str(measured))
        frame = frames.untraced_frame(settings=RunSettings(model=address), setup=setup)
        save_snapshot_as(frame, tmp_path / name)

    (line,) = configs("--snapshot", tmp_path / "here.txt")
    assert main(["configs", "--snapshot", str(tmp_path / "elsewhere.txt")]) == 2
    assert f"To download it, name it: onnxtop configs {address} " in capsys.readouterr().err
    assert downloads == []
    assert configs(address, "--snapshot", tmp_path / "elsewhere.txt") == [line]
    assert downloads == ["model.onnx"]


def test_a_generation_has_the_problems_of_each_phase(configs, tmp_path):
    lines = configs(decoders.shared_cache(tmp_path), "--prompt-tokens", 20, "--kind", "gemm")
    assert {line.partition(" -m ")[2] for line in lines} >= {"20 -n 512 -k 128", "1 -n 512 -k 128"}
