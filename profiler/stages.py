"""The stages of a run. Each value is the text that the user sees."""

import enum
from collections.abc import Callable


class Stage(enum.StrEnum):
    """What the runner is doing."""

    STARTING = "starting"
    DOWNLOADING = "downloading"
    DOWNLOADING_WEIGHTS = "downloading weights"
    BUILDING_SAMPLE = "building the sample"
    READING = "reading the model"
    MIXING = "making the inputs"
    STARTING_PROVIDER = "starting the provider"
    CONVERTING = "converting to fp16"
    LOADING = "loading the model"
    COMPILING = "compiling"
    WARMING_UP = "warming up"
    MEASURING = ""
    """The figures speak for this one."""
    MEASURING_CEILINGS = "measuring ceilings"
    CHANGING_LOAD = "changing the load"
    RENEWING = "renewing the runner"
    RUNNING_REFERENCE = "running the reference"
    CHECKING_ROUNDING = "looking for rounding to int8"
    CHECKING_RANGE = "checking fp16's range"
    COMPARING_LAYERS = "comparing layers"


OnStage = Callable[[Stage, int | None], None]
"""Told of each stage and, where that is known, of each percent of it that is done."""


def stage_text(stage: str, percent: int | None) -> str:
    """A stage in words: `compiling`, or `downloading 45%`."""
    return stage if percent is None else f"{stage} {percent}%"
