"""The command line: its messages, its exports and what it imports."""

import errno
import json
import subprocess
import sys

import pytest
from harbour import harbour

import sar_nb
from sar_nb.app.benchmarks.speed import stock_training
from sar_nb.app.cli import main


@pytest.fixture(scope="module")
def ships(tmp_path_factory):
    return str(sar_nb.save(sar_nb.augment(harbour(), 0), tmp_path_factory.mktemp("data") / "ships", "voc"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing", "missing"),
        ("run DATA -p updats 3", "Did you mean 'updates'?"),
        ("run DATA -p epocs 3", "Did you mean 'updates'?"),
        ("run DATA -p arms sl,best", "Parameter arms = 'best'"),
        ("run DATA -p occupancy 2", "Parameter occupancy"),
        ("run DATA -f missing.yaml", "missing.yaml"),
        ("run DATA --out DATA/run", "one inside the other"),
        ("augment DATA --out DATA", "one inside the other"),
        ("augment DATA --out out -n many", "Parameter n = 'many'"),
        ("augment DATA --out out -p allowed_cover {ferry:", "Parameter allowed_cover"),
        ("inspect DATA --sheet DATA/sheet.png", "within the data"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(arguments, message, ships, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([word.replace("DATA", ships) for word in arguments.split()]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_full_disk_is_named(ships, tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("sar_nb.io.saving.save", full)
    assert main(["augment", ships, "--out", str(tmp_path)]) == 1
    assert "The disk is full" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", ["n: 2\nrecipe: sl\nseed: null\n", '\ufeff{"n": 2, "recipe": "sl"}\r\n', "n: 9\r\nrecipe: sl"]
)
def test_a_parameter_file_gives_the_samples_of_the_api(text, ships, tmp_path):
    (tmp_path / "saved.yaml").write_bytes(text.encode())
    override = ["-p", "n", "2"] if "9" in text else []
    assert main(["augment", ships, "--out", str(tmp_path / "out"), "-f", str(tmp_path / "saved.yaml"), *override]) == 0
    lines = [json.loads(line) for line in (tmp_path / "out/provenance.jsonl").read_text().splitlines()]
    samples = sar_nb.augment(ships, 2, recipe="sl")
    assert [line["pasted"] for line in lines] == [sample.provenance(samples.classes)["pasted"] for sample in samples]


def test_inspect_and_augment_never_import_torch(ships, tmp_path):
    commands = [["inspect", ships, "--json"], ["augment", ships, "--out", str(tmp_path), "-n", "2"]]
    code = (
        f"import sys; from sar_nb.app.cli import main; sys.exit(any(map(main, {commands})) or 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert json.JSONDecoder().raw_decode(printed)[0]["splits"]["train"] == {"images": 6, "objects": 12}


def test_stock_ultralytics_trains_on_a_moved_export(ships, tmp_path):
    assert main(["augment", ships, "--out", str(tmp_path / "first"), "-n", "10"]) == 0
    moved = (tmp_path / "first").rename(tmp_path / "moved elsewhere")
    stock_training(moved, tmp_path, epochs=1, imgsz=96, batch=8, name="stock")
    (scores,) = tmp_path.glob("stock/results.csv")
    header, values = (line.split(",") for line in scores.read_text().splitlines())
    assert float(dict(zip(header, values))["train/box_loss"]) > 0
