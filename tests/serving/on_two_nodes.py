"""Both commands on a cluster of two nodes, one of which is ended mid-run. test_on_ray.py runs this file."""

import json
import os
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from isolated import PATIENCE_SECONDS, serving, started, wait_until
from serving_models import LOOKUP, TABLE

import camshaft
from camshaft.serving import Settings, deployment
from camshaft.serving._private_ray import prepare_environment, without_dashboard_process

os.environ["RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP"] = "1"  # As in a user's script, which has no event loop.
prepare_environment(None)

import ray  # noqa: E402
from ray import serve  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

NODE = {"num_cpus": 3, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 200 << 20}


@pytest.fixture(scope="module")
def cluster():
    nodes = Cluster()
    try:
        with without_dashboard_process():
            nodes.add_node(**NODE, include_dashboard=False)
        ray.init(nodes.address, log_to_driver=False)
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()


@pytest.fixture
def worker(cluster):
    node = cluster.add_node(**NODE)
    yield node
    if node in cluster.worker_nodes:
        cluster.remove_node(node)


@pytest.fixture
def engine_file(tmp_path):
    camshaft.build(LOOKUP, device="cpu").save(tmp_path / "lookup.engine")
    return tmp_path / "lookup.engine"


def nodes_of_live_actors(class_name):
    actors = ray._private.state.actors(actor_state_name="ALIVE").values()
    return [actor["Address"]["NodeID"] for actor in actors if class_name in actor["ActorClassName"]]


def test_batch_job_loses_nothing_with_a_worker(cluster, worker, engine_file, tmp_path):
    count, bad_row, rows_per_part = 6000, 77, 100
    index = np.random.default_rng(0).integers(0, 4, (count, 3))
    index[bad_row] = 9
    source, output = tmp_path / "rows.parquet", tmp_path / "out"
    pq.write_table(pa.table({"index": index.tolist()}), source, row_group_size=rows_per_part)
    command = ["batch", engine_file, source, output, "--address", cluster.address]

    def parts():
        return len(list(output.glob("rows/*.parquet")))

    with started(*command) as job:
        wait_until(lambda: job.poll() is not None or (parts() > 0 and worker.node_id in nodes_of_live_actors("Runner")))
        cluster.remove_node(worker, allow_graceful=False)
        assert 0 < parts() < count // rows_per_part
        assert job.communicate(timeout=PATIENCE_SECONDS)[0] == f"{count - 1} written, 0 already there, 1 failed\n"
        assert job.returncode == 1

    index[bad_row] = 0
    pq.write_table(pa.table({"index": index.tolist()}), source, row_group_size=rows_per_part)
    with started(*command) as job:
        assert job.communicate(timeout=PATIENCE_SECONDS)[0] == f"1 written, {count - 1} already there, 0 failed\n"
        assert job.returncode == 0

    table = pq.read_table(output).sort_by("input_row")
    assert table["input_row"].to_pylist() == list(range(count))
    np.testing.assert_array_equal(table["value"].to_pylist(), TABLE[index])


def look_up(number, prefix=""):
    """The status of one request. An answer must be right."""
    index = [number % 4, number // 4 % 4]
    body = json.dumps({"inputs": [{"name": "index", "datatype": "INT64", "shape": [1, 2], "data": index}]}).encode()
    try:
        url = f"http://127.0.0.1:8000{prefix}/v2/models/lookup/infer"
        with urllib.request.urlopen(url, body, PATIENCE_SECONDS) as response:
            assert json.load(response)["outputs"][0]["data"] == TABLE[index].tolist()
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def test_server_recovers_from_losing_a_worker(cluster, worker, engine_file):
    clients = 4
    with serving(engine_file, "--address", cluster.address), ThreadPoolExecutor(clients) as pool:
        engine_file.unlink()  # A new replica must get the engine through Ray.
        assert set(nodes_of_live_actors("lookup:lookup")) == {cluster.head_node.node_id, worker.node_id}

        statuses = pool.map(look_up, range(400))
        assert [next(statuses) for _ in range(100)] == [200] * 100
        cluster.remove_node(worker, allow_graceful=False)
        failures = [status for status in statuses if status != 200]
        assert len(failures) <= clients  # Only a request that the lost replica held.
        assert set(failures) <= {500, 503}

        wait_until(lambda: nodes_of_live_actors("lookup:lookup") == [cluster.head_node.node_id] * 2)
        assert set(pool.map(look_up, range(100))) == {200}


def test_deployment_joins_an_application_of_the_users(cluster):
    @serve.deployment(ray_actor_options={"num_cpus": 0})
    class Total:
        def __init__(self, model):
            self.model = model

        async def of(self, index):
            return float((await self.model.infer.remote({"index": index}))["value"].sum())

    model = deployment(camshaft.build(LOOKUP, device="cpu"), "lookup", Settings(max_delay_ms=0), replicas=1)
    try:
        handle = serve.run(Total.bind(model), name="total", route_prefix=None)
        assert handle.of.remote(np.array([[0, 3]])).result() == 50
        with pytest.raises(camshaft.Error, match="range"):
            handle.of.remote(np.array([[9]])).result()
        serve.run(model, name="model", route_prefix="/mine")
        assert look_up(6, "/mine") == 200
    finally:
        serve.shutdown()
