"""A decoder of one layer in each layout that exporters write, and the same model in NumPy.

Its tokens depend on the mask, the positions and every entry of the cache, so that a driver which
gets any of them wrong makes other tokens.
"""

import json

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxtop.samples import llama

VOCABULARY, POSITIONS, WIDTH, START = 61, 48, 8, 3
_random = np.random.default_rng(5)
WEIGHTS = {
    name: _random.normal(size=shape).astype(np.float32)
    for name, shape in {
        "words": (VOCABULARY, WIDTH),
        "places": (POSITIONS, WIDTH),
        "wk": (WIDTH, WIDTH),
        "wv": (WIDTH, WIDTH),
        "head": (WIDTH, VOCABULARY),
    }.items()
}
_CONSTANTS = {
    "zero": np.array(0),
    "one": np.array(1),
    "two": np.array(2),
    "axis1": np.array([1]),
    "axes12": np.array([1, 2]),
    "axes13": np.array([1, 3]),
    "barred": np.float32(-1e9),
}
_TOKENS = "int64[batch_size, sequence_length]"
_LOGITS = f"float[batch_size, sequence_length, {VOCABULARY}] logits"
_ENCODED = f"float[batch_size, encoder_sequence_length, {WIDTH}] encoder_hidden_states"


def greedy(prompt, count, encoded=None):
    """The new tokens, each from a pass over the whole sequence with no cache."""
    tokens, w = list(prompt), WEIGHTS
    for _ in range(count):
        x = w["words"][tokens] + w["places"][: len(tokens)]
        last = x[-1] + _attend(x[-1], x)
        last = last if encoded is None else last + _attend(last, encoded)
        tokens.append(int(np.argmax(last @ w["head"])))
    return tokens[len(prompt) :]


def encode_text(prompt):
    return np.tanh(WEIGHTS["words"][prompt])


def _attend(query, states):
    scores = states @ WEIGHTS["wk"] @ query
    weights = np.exp(scores - scores.max())
    return weights / weights.sum() @ states @ WEIGHTS["wv"]


def with_past(folder, name="model.onnx"):
    """Optimum's one file, which also serves for prefill."""
    return _save(_graph(past=True), folder / name)


def merged(folder, encoder=None, name="decoder_model_merged.onnx"):
    """Both graphs as the branches of an If. `encoder` is "text" or "sound"."""
    first, later = (_graph(past, bool(encoder)) for past in (False, True))
    inputs = {each.name: each for each in (*first.input, *later.input)}
    flag = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    for kept in first.output[len(later.output) :]:  # as in Optimum, these are of no use
        empty = numpy_helper.from_array(np.zeros((0, 1, 1, WIDTH), np.float32))
        later.node.append(helper.make_node("Constant", [], [kept.name], value=empty))
        later.output.append(helper.make_tensor_value_info(kept.name, onnx.TensorProto.FLOAT, None))
    outputs = [each.name for each in first.output]
    branches = {
        "then_branch": _as_branch(later, "later"),
        "else_branch": _as_branch(first, "first"),
    }
    choice = helper.make_node("If", [flag.name], outputs, "choice", **branches)
    graph = helper.make_graph([choice], "merged", [*inputs.values(), flag], first.output)
    _add_encoder(folder, encoder)
    return _save(graph, folder / name)


def split(folder, encoder=None):
    """A file for prefill, and one for decode."""
    _add_encoder(folder, encoder)
    _save(_graph(False, bool(encoder)), folder / "decoder_model.onnx")
    return _save(_graph(True, bool(encoder)), folder / "decoder_with_past_model.onnx")


def shared_cache(folder, **sizes):
    """onnxruntime-genai's layout, in fp32. It is not the model of `greedy`."""
    shape = vars(llama.TINY) | {"element_type": onnx.TensorProto.FLOAT} | sizes
    folder.mkdir(exist_ok=True)
    onnx.save(llama.build(llama.Llama(**shape)), folder / "model.onnx")
    return folder / "model.onnx"


def write_tokenizer(folder, words=VOCABULARY):
    """One in which the token N is the word wN."""
    model = {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(words)}, "unk_token": "w0"}
    content = dict.fromkeys(("truncation", "padding", "normalizer", "post_processor", "decoder"))
    content |= {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}}
    (folder / "tokenizer.json").write_text(json.dumps(content | {"model": model}, indent=1))


def _graph(past, cross=False):
    side = "decoder." if cross else ""
    inputs = [f"{_TOKENS} input_ids", f"{_TOKENS} position_ids"]
    inputs.append("int64[batch_size, total_sequence_length] attention_mask")
    outputs = [_LOGITS, *_cache("present", side, "total_sequence_length")]
    body = """
        word = Gather(words, input_ids)  place = Gather(places, position_ids)
        sum = Add(word, place)  x = Unsqueeze(sum, axis1)
        ["/layers.0/k_proj/MatMul"] k = MatMul(x, wk)
        ["/layers.0/v_proj/MatMul"] v = MatMul(x, wv)"""
    keys, values = (f'"present.0.{side}{part}"' for part in ("key", "value"))
    for part, present in (("key", keys), ("value", values)):
        joined = f'Concat<axis = 2>("past_key_values.0.{side}{part}", ' if past else "Identity("
        body += f" {present} = {joined}{part[0]})"
    inputs += _cache("past_key_values", side, "past_sequence_length") if past else []
    body += f"""
        shape = Shape({keys})  total = Gather(shape, two)  columns = Range(zero, total, one)
        rows = Unsqueeze(position_ids, axes13)  is_earlier = LessOrEqual(columns, rows)
        mask = Unsqueeze(attention_mask, axes12)  is_real = Cast<to = 9>(mask)
        is_seen = And(is_earlier, is_real)
        {_attention("x", keys, values, "y", "is_seen")}"""
    if cross:
        tense = "past_key_values" if past else "present"
        keys, values = (f'"{tense}.0.encoder.{part}"' for part in ("key", "value"))
        (inputs if past else outputs).extend(_cache(tense, "encoder.", "encoder_sequence_length"))
        if not past:
            inputs.append(_ENCODED)
            body += f""" states = Unsqueeze(encoder_hidden_states, axis1)
                {keys} = MatMul(states, wk)  {values} = MatMul(states, wv)"""
        body += _attention("y", keys, values, "z")
    body += f" flat = Squeeze({'z' if cross else 'y'}, axis1)  logits = MatMul(flat, head)"
    return onnx.parser.parse_graph(f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{{body}}}")


def _cache(tense, side, length):
    shape = f"float[batch_size, 1, {length}, {WIDTH}]"
    return [f'{shape} "{tense}.0.{side}{part}"' for part in ("key", "value")]


def _attention(query, keys, values, result, mask=None):
    masked = f"Where({mask}, {result}_scores, barred)" if mask else f"Identity({result}_scores)"
    return f"""
        {result}_keys = Transpose<perm = [0, 1, 3, 2]>({keys})
        {result}_scores = MatMul({query}, {result}_keys)  {result}_masked = {masked}
        {result}_weights = Softmax({result}_masked)
        {result}_mixed = MatMul({result}_weights, {values})
        {result} = Add({query}, {result}_mixed)"""


def _as_branch(graph, suffix):
    branch = helper.make_graph(graph.node, suffix, [], graph.output)
    own = {name: f"{name}_{suffix}" for node in branch.node for name in node.output}
    for node in branch.node:
        node.input[:] = [own.get(name, name) for name in node.input]
        node.output[:] = [own[name] for name in node.output]
    for output in branch.output:
        output.name = own[output.name]
    return branch


def _add_encoder(folder, kind):
    if not kind:
        return
    takes, embeds = {
        "text": (f"{_TOKENS} input_ids, {_TOKENS} attention_mask", "Gather(words, input_ids)"),
        "sound": (f"float[batch_size, 5, {WIDTH}] input_features", "Identity(input_features)"),
    }[kind]
    gives = _ENCODED.replace("encoder_hidden_states", "last_hidden_state")
    text = f"g ({takes}) => ({gives}) {{ x = {embeds}  last_hidden_state = Tanh(x) }}"
    _save(onnx.parser.parse_graph(text), folder / "encoder_model.onnx")
    (folder / "config.json").write_text(json.dumps({"decoder_start_token_id": START}))


def _save(graph, path):
    bodies = [graph, *(a.g for node in graph.node for a in node.attribute)]
    read = {name for body in bodies for node in body.node for name in node.input}
    stored = (WEIGHTS | _CONSTANTS).items()
    graph.initializer.extend(
        numpy_helper.from_array(np.array(v), n) for n, v in stored if n in read
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path
    )
    return path
