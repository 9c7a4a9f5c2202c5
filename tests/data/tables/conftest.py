import numpy as np
import pandas as pd
import pytest

from relae_jax.errors import InputError


@pytest.fixture
def write(tmp_path):
    """Save text or bytes under a name, and give the path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def refused():
    """Check that a call raises a one-line InputError that holds all the given words."""

    def check(call, *words):
        with pytest.raises(InputError) as caught:
            call()
        message = str(caught.value)
        assert "\n" not in message
        assert all(word in message for word in words), message

    return check


@pytest.fixture
def people():
    """Twelve rows: an ID, a category, three numbers and a label."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{number:03d}" for number in range(7, 19)],
            "city": ["Zürich", "New York", "Köln"] * 4,
            "height": random.uniform(1, 2, 12).round(2),
            "income": random.uniform(500, 90_000, 12).round(2),
            "visits": random.integers(-5, 5000, 12),
            "label": ["yes", "no"] * 6,
        }
    )


@pytest.fixture
def people_x(people):
    return np.column_stack([[2, 1, 0] * 4, people[["height", "income", "visits"]]])
