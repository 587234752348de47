"""What the package says it needs, and what it does beside a user's own builds."""

from configparser import ConfigParser
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from sar_nb.core import installation
from sar_nb.core.errors import InputError

ROOT = Path(__file__).parents[2]


def test_each_lower_bound_is_the_release_that_is_tested():
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini")
    pins = (line.split("==") for line in (ROOT / "requirements.lock").read_text().split())
    locked = {canonicalize_name(name): Version(version) for name, version in pins}
    for requirement in map(Requirement, settings["DEFAULT"]["requirements"].split()):
        (least,) = (Version(each.version) for each in requirement.specifier if each.operator == ">=")
        assert least.release[:2] == locked[canonicalize_name(requirement.name)].release[:2], requirement


@pytest.mark.parametrize(("release", "usable"), [("5.1.0", True), ("4.8.0", False), (None, False)])
def test_a_second_build_of_opencv_works_or_gets_the_command_that_mends_it(monkeypatch, release, usable):
    monkeypatch.setattr(installation, "_installed", lambda builds: builds[: 2 if "opencv-python" in builds else 1])
    monkeypatch.setattr(installation, "_release_on_disk", lambda module: release)
    check = installation.check_installation.__wrapped__
    if usable:
        assert check() is None
    else:
        with pytest.raises(InputError, match="pip uninstall -y opencv-python-headless opencv-python && .*headless>="):
            check()
