"""`sar-nb lab` as a user meets it: a real JupyterLab on loopback, in headless Chromium."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import cv2
import psutil
import pytest
from files import put

from sar_nb.core.param_files import read_parameters

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")
EXPLORERS = ("layout", "masks", "synthesis", "diffusion", "kdistribution", "cleaning", "detections")


@pytest.fixture
def lab(tmp_path, smoke_run):
    """The address and token of a lab on the smoke run. The user's configuration asks for no token."""
    shutil.copytree(smoke_run, tmp_path / "outputs" / "demo")
    config = {"ServerApp": {"allow_root": True}, "IdentityProvider": {"token": ""}}
    put(tmp_path, "jupyter/jupyter_server_config.json", config)
    whole = {"windowingMode": "none"}
    put(tmp_path, "jupyter/lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings", whole)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"), str(tmp_path / "jupyter"))
    environment, log = os.environ | home, tmp_path / "log"
    with log.open("w") as file:
        command = [sys.executable, "-m", "sar_nb", "lab", "--port", str(port), "--no-browser"]
        server = psutil.Popen(command, cwd=tmp_path, env=environment, stdout=file, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        assert {each.laddr.ip for each in server.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
        yield f"http://127.0.0.1:{port}", re.search(r"ask: (\S+)", log.read_text())[1]
    finally:
        server.terminate()
        server.wait(60)


def changes(explorer, action):
    picture = explorer.locator("img.widget-image")
    before = picture.get_attribute("src")
    action()
    playwright.expect(picture).not_to_have_attribute("src", before)


def press(explorer, button, says):
    explorer.get_by_role("button", name=button, exact=True).click()
    playwright.expect(explorer).to_contain_text(says)


def drag(page, element, *shares):
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    start, end = ((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in shares)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def test_every_explorer_works_in_jupyterlab(lab, tmp_path):
    (address, token), copy = lab, tmp_path / "handbook"
    playwright.expect.set_options(timeout=240_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(viewport={"width": 1500, "height": 950})
        assert page.request.get(f"{address}/api/contents").status == 403
        assert page.request.get(f"{address}/api/contents/results/report.html?token={token}").ok
        page.goto(f"{address}/lab/tree/10_explore.ipynb?token={token}")
        playwright.expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
        page.locator(".jp-Notebook h1").click()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
        shown = page.locator(".jp-OutputArea-output:has(img.widget-image)")
        errors = page.locator("[data-mime-type='application/vnd.jupyter.stderr']:has-text('Traceback')")
        playwright.expect(shown.nth(len(EXPLORERS) - 1).or_(errors).first).to_be_attached()
        assert not errors.all_inner_texts()
        playwright.expect.set_options(timeout=60_000)
        explorers = {name: shown.nth(number) for number, name in enumerate(EXPLORERS)}

        for name, explorer in explorers.items():
            changes(explorer, explorer.locator(".noUi-base").nth(-1 if name == "layout" else 0).click)
        press(explorers["layout"], "Save parameters", "sar-nb run -f")
        changes(explorers["synthesis"], lambda: explorers["synthesis"].locator("select").select_option("sl"))
        press(explorers["synthesis"], "Save parameters", "sar-nb run -f")
        explorers["masks"].locator("select").select_option("water")
        changes(explorers["masks"], lambda: drag(page, explorers["masks"].locator("img"), (0.2, 0.7), (0.6, 0.7)))
        press(explorers["masks"], "Save masks", "Saved to")
        changes(explorers["masks"], lambda: explorers["masks"].get_by_placeholder("Find an image").fill("1"))
        press(explorers["cleaning"], "Keep", "Kept by you")
        for name, explorer in explorers.items():
            explorer.screenshot(path=Path(os.environ.get("SAR_NB_SCREENSHOTS", tmp_path), f"{name}.png"))

    saved = read_parameters(copy / "parameters.yaml")
    assert (saved["recipe"], saved["box_size"], saved["profile"]) == ("sl", "128", "smoke")
    (mask,) = (cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in (copy / "corrected").rglob("*.png"))
    water, side = int(read_parameters(copy / "corrected" / "legend.yaml")["water"]), len(mask)
    assert (mask[int(0.7 * side), int(0.2 * side) : int(0.6 * side)] == water).all() and (mask != water).any()
    (overrules,) = json.loads((tmp_path / "outputs/demo/cleaning/overrules.json").read_text()).values()
    assert list(overrules.values()) == [True]
