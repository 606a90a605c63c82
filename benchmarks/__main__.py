"""Run the benchmarks and print their tables: `python -m benchmarks [NAME ...]`."""

import argparse

from benchmarks import (
    fleet_alarms,
    fleet_scale,
    gate,
    generation,
    kernel_sum,
    load,
    memory,
    program,
    rate,
    regrouping,
    responsiveness,
    saved_program,
    scaling,
    soak,
    tracing,
)
from benchmarks.common import Options, default_cases, describe_machine, parse_case

QUICK = {
    "rate": rate.run,
    "tracing": tracing.run,
    "kernel-sum": kernel_sum.run,
    "responsiveness": responsiveness.run,
    "regrouping": regrouping.run,
    "scaling": scaling.run,
}
BENCHMARKS = QUICK | {
    "soak": soak.run,
    "gate": gate.run,
    "memory": memory.run,
    "program": program.run,
    "program-bursts": program.run_bursts,
    "fleet-scale": fleet_scale.run,
    "fleet-alarms": fleet_alarms.run,
    "saved-program": saved_program.run,
    "generation": generation.run,
    "tokens": soak.run_tokens,
    "concurrency": load.run_concurrency,
    "latency": load.run_latency,
    "switching": load.run_switching,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"{', '.join(BENCHMARKS)} (default: quick ones)",
    )
    add("--case", action="append", type=parse_case, metavar="MODEL@BATCH", help="may be repeated")
    add("--rounds", type=int, default=5, help="interleaved rounds (default: 5)")
    add("--seconds", type=float, default=5.0, help="length of one measurement (default: 5)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {min(unknown)!r}")

    description, on_gpu = describe_machine()
    options = Options(args.case or default_cases(on_gpu), args.rounds, args.seconds, on_gpu)
    print(description)
    for name in args.names or QUICK:
        print(f"\n### {name}\n", flush=True)
        BENCHMARKS[name](options)


main()
