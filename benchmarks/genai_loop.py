"""The reference: onnxruntime-genai's own loop, in a process of its own. Prints its times."""

import argparse
import json
import time

import numpy as np
import onnxruntime_genai as genai

_SOME_TOKENS = 500


def _generate(model: genai.Model, prompt: np.ndarray, new_tokens: int) -> list[float]:
    """The milliseconds until each token is on the host."""
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=len(prompt) + new_tokens, do_sample=False)
    generator = genai.Generator(model, parameters)
    moments = [time.perf_counter()]
    generator.append_tokens(prompt)
    for _ in range(new_tokens):
        generator.generate_next_token()
        generator.get_next_tokens()
        moments.append(time.perf_counter())
    return (1000 * np.diff(moments)).tolist()


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("folder", str), ("provider", str), ("prompt", int), ("new", int)):
        parser.add_argument(name, type=kind)
    parser.add_argument("seconds", type=float)
    parser.add_argument("options", nargs="*", metavar="KEY=VALUE")
    args = parser.parse_args()
    config = genai.Config(args.folder)
    config.clear_providers()
    if args.provider != "cpu":
        config.append_provider(args.provider)
    for option in args.options:
        config.set_provider_option(args.provider, *option.split("="))
    model = genai.Model(config)
    prompt = np.random.default_rng(0).integers(_SOME_TOKENS, size=args.prompt, dtype=np.int32)
    _generate(model, prompt, args.new)
    generations, deadline = [], time.perf_counter() + args.seconds
    while time.perf_counter() < deadline:
        generations.append(_generate(model, prompt, args.new))
    print(json.dumps(generations))


if __name__ == "__main__":
    _main()
