"""Finds site names in a file path, ignoring case, accents and separators."""

import re
import unicodedata
from collections.abc import Collection

from ml.parsing.timestamps import parse_time_from_path

_TOKEN_PATTERN = re.compile(r"\d+|[^\W\d_]+")
_CAMERA_COUNTER_PATTERN = re.compile(r"(?<![a-z])(img|dsc[nf]?|pict|rcnx|gopr|dji|sam)[-_ ]?\d{3,}")  # as in IMG_0042
_MAX_KEY_TOKENS = 12
_MIN_NUMERIC_KEY_DIGITS = (
    5  # A shorter number may be a day or a frame index, so it matches only as an entire path component.
)


def _tokenize(text: str) -> list[str]:
    """Split `text` into case-folded, unaccented runs of letters and runs of digits."""
    unaccented = "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    return _TOKEN_PATTERN.findall(unaccented.casefold())


def _join_tokens(tokens: list[str]) -> str:
    """Concatenate `tokens`, keeping a space only between two numbers."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(tokens))


def build_name_key(name: str) -> str:
    """Return the normalized lookup key of a site's name or code."""
    return _join_tokens(_tokenize(name))[:400]


def build_serial_key(serial: str) -> str:
    """Return the lookup key of `serial`. All separators are removed, because meters group digits differently."""
    return "".join(_tokenize(serial))


class PathTokens:
    """The lookup keys of each sequence of consecutive tokens in the components of a path."""

    def __init__(self, path: str) -> None:
        time_match = parse_time_from_path(path)
        path_without_time = path.replace(time_match[1], "/") if time_match else path
        self._spans: list[tuple[str, int, int, int]] = []
        for depth, component in enumerate(re.split(r"[/\\]", re.sub(r"\.[A-Za-z]\w{1,3}$", "", path_without_time))):
            tokens = _tokenize(_CAMERA_COUNTER_PATTERN.sub(" ", component.casefold()))
            for start in range(len(tokens)):
                for end in range(start + 1, min(start + _MAX_KEY_TOKENS, len(tokens)) + 1):
                    key = _join_tokens(tokens[start:end])
                    # Also index the key in serial number form, but "gauge 1 2" must not become "gauge 12".
                    for variant in {
                        key,
                        key.replace(" ", "") if len(re.findall(r"\d", key)) >= _MIN_NUMERIC_KEY_DIGITS else key,
                    }:
                        if (
                            not variant.replace(" ", "").isdigit()
                            or len(variant) >= _MIN_NUMERIC_KEY_DIGITS
                            or end - start == len(tokens)
                        ):
                            self._spans.append((variant, depth, start, end))

    @property
    def keys(self) -> set[str]:
        return {key for key, *_ in self._spans}

    def find_longest_matches(self, site_keys: Collection[str]) -> set[str]:
        """Return the `site_keys` in the path, except any inside a longer match: 'Mill Weir' in 'Mill Weir North'."""
        matches = [span for span in self._spans if span[0] in site_keys]
        return {
            key
            for key, depth, start, end in matches
            if not any(
                other_depth == depth
                and other_start <= start
                and end <= other_end
                and other_end - other_start > end - start
                for _, other_depth, other_start, other_end in matches
            )
        }


def is_other_serial(serial: str, site_serial: str) -> bool:
    """Return whether both serial numbers are known and differ, ignoring separators and leading zeros."""
    return bool(serial and site_serial) and build_serial_key(serial).lstrip("0") != build_serial_key(
        site_serial
    ).lstrip("0")
