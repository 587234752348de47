import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds mstar/, ssdd/ and formats/."""
    if not os.environ.get("SAR_NB_DATA"):
        pytest.skip("SAR_NB_DATA does not name a folder of real SAR data")
    return Path(os.environ["SAR_NB_DATA"]).resolve()
