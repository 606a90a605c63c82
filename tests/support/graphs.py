"""Small models, written in ONNX's text syntax."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.inputs.making import make_inputs
from onnxtop.profiler.settings import RunSettings


def parse(text, opset=17, ir_version=9, **weights):
    """A weight is an array, or the shape of a random float one."""
    imports = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1'
    model = onnx.parser.parse_model(
        f"<ir_version: {ir_version}, opset_import: [{imports}]> g {text}"
    )
    random = np.random.default_rng(0)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = random.uniform(-0.5, 0.5, value).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def write(folder, model, name="model.onnx", **options):
    """Save a model, or the text of one."""
    if isinstance(model, str):
        model = parse(model, **options)
    onnx.save(model, folder / name)
    return folder / name


def inputs_for(path, **settings):
    return make_inputs(read_model(path), RunSettings.checked(model=str(path), **settings))


def session(path, options=None):
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def runnable_inputs(path, **settings):
    """Generated inputs, after ONNX Runtime has shown that they run to finite results."""
    inputs = inputs_for(path, **settings)
    for output in session(path).run(None, inputs.values):
        if isinstance(output, np.ndarray) and output.dtype.kind == "f":
            assert np.isfinite(output).all()
    return inputs


def shapes(inputs):
    return {spec.name: spec.shape for spec in inputs.specs}


def fills(inputs):
    return {spec.name: spec.fill for spec in inputs.specs}


def two_tables():
    return parse(
        """(int64[N, L] ids, int64[N, L] kinds) => (float[N, L, 4] y) {
            [lookup] a = Gather(words, ids)
            b = Gather(types, kinds)
            y = Add(a, b)
        }""",
        words=(8, 4),
        types=(2, 4),
    )


def decoder(past="past", sequence="sequence", total="past + sequence"):
    """One attention step with a KV cache, whose mask must cover the cache and the new tokens."""
    return parse(
        f"""(int64[batch, "{sequence}"] input_ids, int64[batch, "{total}"] attention_mask,
             int64[batch, "{sequence}"] position_ids, float[batch, 1, "{past}", 4] past_key)
            => (float[batch, 1, ?, 4] y, float[batch, 1, ?, 4] present_key)
            <int64[1] one = {{1}}, int64[2] middle = {{1, 2}}> {{
            words = Gather(table, input_ids)
            places = Gather(positions, position_ids)
            x = Add(words, places)
            q = Unsqueeze(x, one)
            present_key = Concat<axis = -2>(past_key, q)
            keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
            scores = MatMul(q, keys)
            wide = Unsqueeze(attention_mask, middle)
            bias = Cast<to = 1>(wide)
            masked = Add(scores, bias)
            weights = Softmax(masked)
            y = MatMul(weights, present_key)
        }}""",
        table=(50, 4),
        positions=(512, 4),
    )


def with_external_weights(folder):
    folder.mkdir(exist_ok=True)
    model = parse("(float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }", w=(64, 64))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "model.onnx"


def as_ort_format(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path.with_suffix(".ort"))
    session(path, options)
    return path.with_suffix(".ort")


def with_sparse_weights(*, in_node=False):
    """A product with a 64 by 64 matrix, of which every fourth value is stored."""
    model = parse("(float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }")
    values = numpy_helper.from_array(np.linspace(-0.1, 0.1, 1024, dtype=np.float32), "w")
    places = numpy_helper.from_array(np.arange(0, 4096, 4))
    sparse = onnx.helper.make_sparse_tensor(values, places, [64, 64])
    if in_node:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], ["w"], sparse_value=sparse)
        )
    else:
        model.graph.sparse_initializer.append(sparse)
    return model
