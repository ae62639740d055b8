"""Parsers for the values of command-line arguments."""

from argparse import ArgumentTypeError
from collections.abc import Callable


def build_min_int_parser(minimum: int) -> Callable[[str], int]:
    """Return an argparse type that parses an integer of at least `minimum`."""

    def whole_number(text: str) -> int:  # argparse prints this name in its error message
        if int(text) < minimum:
            raise ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return whole_number
