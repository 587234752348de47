"""A run that is killed twenty times ends with the files of one that was never stopped."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

KILLS = 20


def outcome(folder):
    """The samples, weights and scores of a run, without its timings."""
    files = [path for pattern in ("dataset/**/*.*", "**/*.safetensors") for path in folder.glob(pattern)]
    scores = {path.parent.name: json.loads(path.read_text()) for path in folder.glob("cells/*/scores.json")}
    kept = {name: (found["sets"], found["audit"]) for name, found in scores.items()}
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files} | kept


def unfinished_stages(folder):
    return {
        path.relative_to(folder).as_posix()
        for pattern in (".*.draft-*", "*/.*.draft-*")
        for path in folder.glob(pattern)
    }


@pytest.mark.skipif(not os.environ.get("SAR_NB_SLOW"), reason="takes six minutes; set SAR_NB_SLOW=1")
def test_twenty_kills_change_nothing(smoke_run, tmp_path):
    out, rng, hit = tmp_path / "run", random.Random(0), []
    command = [sys.executable, "-m", "sar_nb", "run", "--profile", "smoke", "--out", out]
    while len(hit) < KILLS:
        process = psutil.Popen(command, stderr=subprocess.DEVNULL)
        while process.poll() is None and not (fresh := unfinished_stages(out) - set(hit)):
            time.sleep(0.01)
        if process.poll() is not None:  # every stage has been hit, so the last two are redone for the remaining kills
            assert process.returncode == 0
            for path in [
                *out.glob("notebooks/.0[89]*"),
                *out.glob("dataset/stage.json"),
                *out.glob("cells/*-all-*/stage.json"),
            ]:
                path.unlink()
            hit = [f"{name} (first pass)" for name in hit]
            continue
        time.sleep(rng.expovariate(5))
        for victim in [process, *(process.children(recursive=True) if len(hit) % 4 else [])]:  # or only the parent
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        process.wait()
        hit.append(min(fresh))
    subprocess.run(command, check=True)
    print(*hit, sep="\n")
    ours, theirs = outcome(out), outcome(smoke_run)
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []
    assert not unfinished_stages(out)
