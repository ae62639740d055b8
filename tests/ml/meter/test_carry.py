import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.meter.carry import decode_positions
from tests.factories.meter import make_drum_distribution


def decode_counter(positions, style="drum"):
    return decode_positions(np.array([make_drum_distribution(position) for position in positions]), style)


@pytest.mark.parametrize(
    ("positions", "number"),
    [
        ([0, 1, 2, 3.0], 123),
        ([0, 4.6, 9.6, 9.6], 499),  # in the middle of a carry
        ([0, 4.95, 9.95, 9.95], 500),
        ([0, 2.55, 8.6], 28),  # it starts to roll early
        ([0, 2.58, 1.2], 31),  # it lags
        ([0.35, 7.35, 3.35, 5.35], 735),  # seen from below
        ([9.9, 9.9, 9.9], 0),
    ],
)
def test_half_rolled_drum_is_resolved_by_its_right_neighbor(positions, number):
    assert decode_counter(positions).numbers[0] == number


@given(st.integers(0, 10**7 - 1), st.floats(0, 0.55), st.integers(0, 999))
def test_noisy_drum_positions_decode_to_their_number(number, fraction, seed):
    digits = np.array([int(digit) for digit in f"{number:07}"])
    carried = fraction * np.cumprod(np.append(digits[1:] == 9, True)[::-1])[::-1]
    noise = np.append(np.random.default_rng(seed).uniform(-0.15, 0.15, 6), 0)
    assert abs(decode_counter(digits + carried + noise).numbers[0] - number) <= (fraction > 0.4)


@given(st.floats(1, 99_998), st.integers(0, 999))
def test_noisy_hand_positions_are_resolved_by_the_next_dial(reading, seed):
    noise = np.append(np.random.default_rng(seed).uniform(-0.25, 0.25, 4), 0)
    decoded = decode_counter(reading / 10.0 ** np.arange(4, -1, -1) + noise, "dials")
    assert abs(decoded.numbers[0] - int(reading)) <= 1


def test_a_hidden_drum_leaves_its_ten_numbers_equally_likely():
    decoded = decode_counter([1, None, 4, 5])
    assert sorted(decoded.numbers[:10]) == list(range(1045, 2000, 100))
    assert decoded.probabilities[:10] == pytest.approx(0.1, abs=0.02)
