"""The seam, on a real Ray cluster of two nodes on loopback."""

import os
import signal
from dataclasses import replace
from functools import partial

import pytest

import sar_nb
from sar_nb.core.machine import Machine
from sar_nb.core.workers import run_tasks
from sar_nb.study.arms.arm import Cell
from sar_nb.study.cells import cell_folder, train_cells
from sar_nb.study.run import Run


@pytest.fixture(scope="module")
def address():
    utils = pytest.importorskip("ray.cluster_utils")
    node = {"num_cpus": 1, "num_gpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
    cluster = utils.Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield cluster.address
    cluster.shutdown()


def test_a_cluster_writes_the_same_samples_though_a_worker_is_killed(address, tmp_path):
    samples = sar_nb.augment(sar_nb.load(), 300, size=96)

    def dies_once(make, marker, index):
        if index == 150 and not marker.exists():
            marker.write_text(os.environ["RAY_USAGE_STATS_ENABLED"])
            os.kill(os.getpid(), signal.SIGKILL)
        return make(index)

    fragile = replace(samples, make=partial(dies_once, samples.make, tmp_path / "killed"))
    local, remote = (
        sar_nb.save(samples, tmp_path / "local"),
        sar_nb.save(fragile, tmp_path / "ray", ray_address=address),
    )
    assert (tmp_path / "killed").read_text() == "0"
    here, there = (
        {p.relative_to(out): p.read_bytes() for p in out.rglob("*") if p.is_file()} for out in (local, remote)
    )
    assert here == there


def test_both_nodes_work_and_each_task_gets_a_gpu(address):
    def where(_):
        import time

        import ray

        time.sleep(1)
        return ray.get_runtime_context().get_node_id(), len(ray.get_gpu_ids())

    places = [place for _, place in run_tasks(where, range(6), Machine(ray_address=address), gpu=True)]
    assert len({node for node, _ in places}) == 2 and {gpus for _, gpus in places} == {1}


def test_a_cell_trained_on_the_cluster_has_the_local_weights(address, smoke_run, tmp_path):
    run, cell = Run.at(tmp_path, profile="smoke", ray_address=address, device="cpu"), Cell("yolov5", "baseline", 0)
    train_cells(run, [cell])
    here, there = (cell_folder(folder, cell) / "detector.safetensors" for folder in (Run.open(smoke_run), run))
    assert here.read_bytes() == there.read_bytes()
