import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def surface():
    return json.loads((HERE / "surface.json").read_text())
