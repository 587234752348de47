"""Build the package from settings.ini, and ship the handbook's notebooks inside it."""

import shutil
from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]


class BuildWithHandbook(build_py):
    """Copy the chapters to `sar_nb/handbook`, where `sar-nb run` and `sar-nb lab` find them."""

    def run(self) -> None:
        super().run()
        handbook = Path(self.build_lib, "sar_nb", "handbook")
        handbook.mkdir(parents=True, exist_ok=True)
        for notebook in Path("nbs").glob("[0-9]*.ipynb"):
            shutil.copy(notebook, handbook)


setup(
    version=settings["version"],
    description=settings["description"],
    license_expression=settings["license"],
    python_requires=f">={settings['min_python']}",
    install_requires=settings["requirements"].strip().splitlines(),
    extras_require={extra: settings[f"{extra}_requirements"].strip().splitlines() for extra in ("ray", "dev")},
    entry_points={"console_scripts": settings["console_scripts"].split()},
    packages=find_packages(include=["sar_nb*"]),
    package_data={"sar_nb": ["lists/*.txt"]},
    cmdclass={"build_py": BuildWithHandbook},
)
