"""The numbers that several commands take as arguments."""

import argparse
import math

MAX_COUNT = 10**9
MAX_ROUNDS = 100
MAX_SECONDS = 10**6


def count(word: str) -> int:
    """An argparse type: a whole number from 1."""
    return _whole_number(word, MAX_COUNT)


def rounds(word: str) -> int:
    """An argparse type: a number of rounds."""
    return _whole_number(word, MAX_ROUNDS)


def seconds(word: str) -> float:
    """An argparse type: a time above 0."""
    if not 0 < (value := number(word)) <= MAX_SECONDS:
        raise argparse.ArgumentTypeError(f"{word!r} is not a time from 0 to {MAX_SECONDS} seconds")
    return value


def number(word: str) -> float:
    """NaN for a word that is none, so that it fails any check of its range."""
    try:
        return float(word)
    except ValueError:
        return math.nan


def _whole_number(word: str, most: int) -> int:
    if not (word.isdecimal() and 1 <= int(word) <= most):
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number from 1 to {most}")
    return int(word)
