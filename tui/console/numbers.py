"""The numbers that several commands take as arguments."""

import argparse
import math

MAX_COUNT = 10**9
MAX_ROUNDS = 100
MAX_SECONDS = 10**6


def count(word: str) -> int:
    """An argparse type: a whole number from 1."""
    if not (word.isdecimal() and 1 <= int(word) <= MAX_COUNT):
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number from 1 to {MAX_COUNT}")
    return int(word)


def rounds(word: str) -> int:
    """An argparse type: a number of rounds."""
    if count(word) > MAX_ROUNDS:
        raise argparse.ArgumentTypeError(f"the limit is {MAX_ROUNDS}")
    return int(word)


def seconds(word: str) -> float:
    """An argparse type: a time above 0."""
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not 0 < value <= MAX_SECONDS:
        raise argparse.ArgumentTypeError(f"{word!r} is not a time from 0 to {MAX_SECONDS} seconds")
    return value
