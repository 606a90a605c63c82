import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxtop.samples
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.suite.file import MAX_BYTES, MAX_MODELS, read_suite

EXAMPLE = Path(onnxtop.samples.__file__).with_name("suite.toml")
MODEL = '[[models]]\nname = "a"\nmodel = "sample:tiny"\n'


@pytest.fixture
def read(tmp_path):
    def write_and_read(text):
        path = tmp_path / "suite.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_suite(path)

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_example_reads_however_it_was_saved(read, encoding, newline):
    entries = read(EXAMPLE.read_text().replace("\n", newline).encode(encoding))
    assert [(e.name, e.settings.batch, e.settings.fp16, e.threshold) for e in entries] == [
        ("resnet50", 16, False, 0.03),
        ("resnet50_fp16", 16, True, 0.03),
        ("resnet50_1", 1, False, 0.2),
        ("bert-base", 8, False, 0.03),
    ]


def test_an_entry_adds_to_the_defaults_and_overrides_them(read):
    first, second = read("""
        [defaults]
        batch = 4
        duration = 2
        options = "--seed 1 --dim-param @seq 128 --provider-option a=1"
        [[models]]
        model = "sample:tiny"
        [[models]]
        model = "hf://owner/repo/onnx/model.onnx"
        iterations = 5
        verify = false
        options = ["--batch", "8", "--dim-param", "@seq", "384", "--provider-option", "b=2 3"]
    """)
    assert (first.name, first.settings.batch, first.duration, first.verify) == ("tiny", 4, 2, True)
    assert (second.name, second.iterations, second.duration) == ("repo-model", 5, None)
    assert second.settings == RunSettings(
        model="hf://owner/repo/onnx/model.onnx",
        batch=8,
        seed=1,
        dim_params={"seq": 384},
        provider_options={"a": "1", "b": "2 3"},
    )


def test_paths_start_from_the_file(read, tmp_path):
    [entry] = read("""
        [[models]]
        model = "zoo/net v2.onnx"
        options = '''--inputs in.npz --load-arg @x /data/x.npy --custom-op-library ~/ops.so
                     --int8 --calibration-table 'my table' '''
    """)
    assert entry.name == "net v2"
    assert entry.settings.model == str(tmp_path / "zoo/net v2.onnx")
    assert entry.settings.inputs == str(tmp_path / "in.npz")
    assert entry.settings.calibration_table == str(tmp_path / "my table")
    assert entry.settings.load_args == {"x": "/data/x.npy"}
    assert entry.settings.custom_op_libraries == (str(Path.home() / "ops.so"),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it lists no models"),
        ('[models]\nmodel = "m"', "start each with a line [[models]]"),
        ('[[model]]\nmodel = "m"', "no table is named 'model'; choose from 'models'"),
        ("batch = 4\n" + MODEL, "batch must be under [defaults] or [[models]]"),
        ("models = [1]", "model 1: must be a table"),
        ('[[models]]\nname = "a"', "model 1 (a): the key model is missing"),
        (MODEL + "bacth = 4", "model 1 (a): no key is named 'bacth'; choose from 'batch'"),
        (MODEL + "batch = 0", "model 1 (a): batch: 0 is not a whole number from 1"),
        (MODEL + "batch = true", "batch: True is not a whole number"),
        (MODEL + "threshold = nan", "threshold: nan is not a percentage"),
        (MODEL + "iterations = 1\nduration = 1", "exclude each other"),
        (MODEL + 'options = "--fp17"', "model 1 (a): options: unrecognized arguments: --fp17"),
        (MODEL + 'options = "fp16"', "options: 'fp16' is not a flag"),
        (MODEL + 'options = "--help"', "options: unrecognized arguments: --help"),
        (MODEL + 'options = "--inputs \'a"', "options: no closing quotation"),
        (MODEL + 'batch = 2\noptions = "--batch 4"', "--batch is also given as the key batch"),
        ('[defaults]\noptions = "--threads 0"\n' + MODEL, "[defaults]: options: --threads"),
        ('[defaults]\noptions = "--fp16"\n' + MODEL + 'options = "--bf16"', "model 1 (a): options"),
        (MODEL + MODEL.replace('"a"', '"A"'), "model 2 (A): name: an earlier model is called"),
        (MODEL + "batch = ", "not valid TOML"),
        (MODEL + "batch =\xa04\n", "(at line 4, column 8): 'batch =\\xa04'"),
        (bytes(range(256)) * 20, "it is not a text file"),
    ],
)
def test_errors_name_the_entry_and_the_key(read, text, message):
    with pytest.raises(InputError, match=r"suite\.toml: ") as raised:
        read(text)
    assert message in str(raised.value)


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "-rf", "a\\n", "é" * 101])
def test_a_name_must_be_safe_as_a_file_name(read, name):
    with pytest.raises(InputError, match="cannot name a file"):
        read(MODEL.replace('"a"', f'"{name}"'))


def test_names_in_any_script_and_numbers_in_quotes_are_read(read):
    [entry] = read('[[models]]\nmodel = "模型 v1.5.onnx"\nbatch = "16"\nthreshold = "2.5"')
    assert (entry.name, entry.settings.batch, entry.threshold) == ("模型 v1.5", 16, 0.025)


def test_a_percent_sign_and_a_flag_beside_its_value_are_read(read):
    [entry] = read(MODEL + 'threshold = "5%"\noptions = ["--batch 8", "--fill1", "a b"]')
    assert (entry.threshold, entry.settings.batch, entry.settings.fill1) == (0.05, 8, ("a b",))


def test_limits(read):
    too_much = {
        "1 MiB": "#" * MAX_BYTES + "\n" + MODEL,
        "the limit is 1000": MODEL * (MAX_MODELS + 1),
        "not valid TOML": "models = " + "[" * 10_000,
        "65,536 characters": MODEL + f'options = "{"x" * 70_000}"',
    }
    for message, text in too_much.items():
        with pytest.raises(InputError, match=message):
            read(text)


_FLAGS = st.sampled_from(["--batch", "--input-dim", "--inputs", "--fp16", "@x", "1", "\\u0000"])
_VALUES = st.sampled_from(["1", "-1", "1e999", "true", "[]", "{}", '""', '"~x"', "1979-05-27"])
_VALUES |= st.lists(_FLAGS).map(lambda words: '"' + " ".join(words) + '"')
_KEYS = st.sampled_from(["name", "model", "batch", "options", "threshold", "duration", "verify"])


@given(st.dictionaries(_KEYS, _VALUES, max_size=3), st.binary(max_size=2))
def test_any_file_is_read_or_refused(read, table, tail):
    lines = [f"{key} = {value}" for key, value in ({"model": '"m"'} | table).items()]
    with contextlib.suppress(InputError):
        [entry] = read("\n".join(["[[models]]", *lines, ""]).encode() + tail)
        assert Path(entry.name).name == entry.name
