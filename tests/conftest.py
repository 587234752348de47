import os
import shutil
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from sar_nb.app.cli import main

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
CACHE = tempfile.TemporaryDirectory()  # tests neither read nor fill the user's
os.environ.setdefault("SAR_NB_CACHE", CACHE.name)
# Ray reads these when it is imported, which ultralytics' trainer does too. The second keeps it on loopback.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


def pytest_configure(config):
    """A deprecated call in our own code is an error."""
    for category in ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning"):
        config.addinivalue_line("filterwarnings", f"error::{category}:sar_nb")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds mstar/, ssdd/ and formats/."""
    if not os.environ.get("SAR_NB_DATA"):
        pytest.skip("SAR_NB_DATA does not name a folder of real SAR data")
    return Path(os.environ["SAR_NB_DATA"]).resolve()


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """A finished run of the smoke profile on simulated data. Copy it before writing to it."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    folder = Path(os.environ.get("SAR_NB_SMOKE_RUN") or shared / "smoke").resolve()
    with FileLock(shared / "smoke.lock"):
        if not (folder / "report.html").exists():
            assert main(["run", "--profile", "smoke", "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def smoke_copy(smoke_run, tmp_path):
    """The smoke run, moved to a folder that a test may write to."""
    return shutil.copytree(smoke_run, tmp_path / "moved")
