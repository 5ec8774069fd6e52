"""Both commands with MiniLM on their private Ray, and Triton's client. test_on_ray.py runs this file."""

import ipaddress
import os
import signal
import socket
import struct
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from isolated import PATIENCE_SECONDS, other_processes, serving, started, wait_until
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException

from small_models import DIGITS

MINILM = os.environ["MINILM"]
OUTPUT = "last_hidden_state"
MAX_REQUEST_BYTES = 100_000
CONCURRENCY = 8
os.environ["HOME"] = "/proc/absent"  # Not even root can write there.


@pytest.fixture(scope="module")
def client():
    limits = ["--max-request-bytes", MAX_REQUEST_BYTES, "--max-delay-ms", 200, "--upload-timeout", 3]
    with (
        serving(MINILM, "--name", "minilm", "--device", "cpu", "--effort", 0, *limits),
        triton.InferenceServerClient(
            "127.0.0.1:8000", concurrency=CONCURRENCY, network_timeout=PATIENCE_SECONDS
        ) as connection,
    ):
        yield connection
    wait_until(lambda: not other_processes())  # The private Ray stops with the command.


@pytest.fixture(scope="module")
def reference():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or it would try to leave the namespace, which a test below forbids.
    import onnxruntime

    return onnxruntime.InferenceSession(MINILM)


def sentences(seed, rows=1, length=12):
    ids = np.random.default_rng(seed).integers(1000, 30000, (rows, length))
    mask = np.ones_like(ids)
    mask[:, length - seed % 4 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def tensors(arrays, binary=True):
    return [triton.InferInput(name, x.shape, "INT64").set_data_from_numpy(x, binary) for name, x in arrays.items()]


def assert_right(result, reference, arrays):
    np.testing.assert_allclose(result.as_numpy(OUTPUT), reference.run(None, arrays)[0], atol=1e-4, strict=True)


def scrape():
    with urllib.request.urlopen("http://127.0.0.1:8000/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {sample.name: sample.value for family in families for sample in family.samples}


def test_batch_job_over_a_folder(reference, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    items = [sentences(seed, length=8 + seed % 2) for seed in range(6)]
    for number, arrays in enumerate(items):
        np.savez(source / f"{number}.npz", **arrays)
    with started("batch", MINILM, source, output, "--device", "cpu", "--effort", 0, stderr=subprocess.PIPE) as job:
        printed = job.communicate(timeout=PATIENCE_SECONDS)
        assert printed == ("6 written, 0 already there, 0 failed\n", "batching up to 32 rows\n")
        assert job.returncode == 0
    for number, arrays in enumerate(items):
        want = reference.run(None, arrays)[0]
        np.testing.assert_allclose(np.load(output / f"{number}.npz")[OUTPUT], want, atol=1e-4, strict=True)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_signals_to_the_whole_group_stop_a_starting_server_quietly():
    others = other_processes()
    with started(
        "serve", DIGITS, "--device", "cpu", "--port", 8001, stderr=subprocess.PIPE, start_new_session=True
    ) as server:
        wait_until(lambda: server.poll() is not None or is_listening(8001))
        wait_until(lambda: server.poll() is not None or os.killpg(server.pid, signal.SIGTERM))
        assert (server.returncode, server.stderr.read()) == (0, "batching up to 32 rows\n")
    wait_until(lambda: set(other_processes()) <= set(others))


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("minilm")
    assert not client.is_model_ready("other")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data", "model_configuration"]
    assert client.get_model_metadata("minilm")["outputs"] == [
        {"name": OUTPUT, "datatype": "FP32", "shape": [-1, -1, 384]}
    ]
    config = client.get_model_config("minilm", "1")
    assert (config["max_batch_size"], config["output"][0]["dims"]) == (32, [-1, 384])


@pytest.mark.parametrize(("binary", "compression"), [(True, None), (False, None), (True, "gzip"), (False, "deflate")])
def test_answers_match_onnxruntime(client, reference, binary, compression):
    arrays = sentences(1, rows=2)
    outputs = [triton.InferRequestedOutput(OUTPUT, binary)]
    result = client.infer("minilm", tensors(arrays, binary), outputs=outputs, request_compression_algorithm=compression)
    assert_right(result, reference, arrays)


def test_concurrent_requests_are_batched_and_a_bad_one_fails_alone(client, reference):
    before = scrape()
    requests = [sentences(seed) for seed in range(CONCURRENCY)]
    requests[3]["input_ids"][0, 0] = 10**6
    for position, pending in enumerate([client.async_infer("minilm", tensors(arrays)) for arrays in requests]):
        if position != 3:
            assert_right(pending.get_result(), reference, requests[position])
            continue
        with pytest.raises(InferenceServerException, match=r"\[400\].*Gather"):
            pending.get_result()
    grown = {name: value - before.get(name, 0) for name, value in scrape().items()}
    assert grown["camshaft_batch_requests_count"] < grown["camshaft_batch_requests_sum"] == CONCURRENCY


def test_large_request_gets_413(client):
    with pytest.raises(InferenceServerException, match=r"\[413\]"):
        client.infer("minilm", tensors(sentences(0, rows=MAX_REQUEST_BYTES // 200)))


def test_stalled_upload_gets_408_and_is_closed(client):
    with socket.create_connection(("127.0.0.1", 8000), PATIENCE_SECONDS) as connection:
        connection.sendall(b"POST /v2/models/minilm/infer HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


def listening_addresses():
    listen_state = "0A"
    for table in ("tcp", "tcp6"):
        for _, local, _, state, *_ in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
            if state == listen_state:
                words = bytes.fromhex(local.split(":")[0])
                address = ipaddress.ip_address(b"".join(word[::-1] for (word,) in struct.iter_unpack("4s", words)))
                yield getattr(address, "ipv4_mapped", None) or address


def attempts_to_leave():
    """The kernel counts each socket or packet that is aimed where this namespace has no route."""
    names, counts = map(str.split, Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(counts[names.index("OutNoRoutes")])


def test_ray_keeps_to_loopback(client):
    addresses = set(listening_addresses())
    assert addresses
    assert all(address.is_loopback for address in addresses), addresses
    assert not [command for command in other_processes() if "dashboard.py" in command]
    assert attempts_to_leave() == 0
