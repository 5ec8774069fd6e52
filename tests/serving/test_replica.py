"""The replica class, without Ray, on each kind of device."""

import asyncio
import gzip
import json

import numpy as np
import pytest
from serving_models import LOOKUP, SOFTMAX_OVER_ROWS, TABLE

import camshaft
from camshaft.serving import Replica, Settings
from small_models import ARITHMETIC, DIGITS, IMAGES, identity, parse

INFER = "/v2/models/m/infer"
JSON_LENGTH = "inference-header-content-length"
LONG_DELAY_MS = 600_000  # With it, only a full batch ever runs.


def replica_of(model, device="cpu", **settings):
    return Replica(camshaft.build(model, device=device, effort=0), "m", Settings(**settings))


async def send(replica, body=b"", path=INFER, method="POST", headers=None):
    async def chunks():
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        yield data[:7]
        yield data[7:]

    return await replica.handle(method, path, headers or {}, chunks())


def ask(replica, *arguments, **options):
    return asyncio.run(send(replica, *arguments, **options))


def together(calls):
    async def gather():
        return await asyncio.wait_for(asyncio.gather(*calls), 60)

    return asyncio.run(gather())


def lookup(index, **changes):
    return {"inputs": [{"name": "index", "datatype": "INT64", "shape": np.shape(index), "data": index, **changes}]}


def values(response):
    assert response.status == 200, response.body
    return json.loads(response.body)["outputs"][0]["data"]


def metric(replica, series):
    lines = ask(replica, path="/metrics", method="GET").body.decode().splitlines()
    return float(dict(line.rsplit(" ", 1) for line in lines)[series])


def batch_count(replica):
    return metric(replica, 'camshaft_batch_requests_count{model="m"}')


def test_concurrent_requests_share_runs_and_get_their_own_rows(device):
    replica = replica_of(DIGITS, device, max_batch_rows=5, max_delay_ms=LONG_DELAY_MS)
    parts = np.split(np.load(IMAGES), [1, 3, 5, 6])
    results = together(replica.infer({"image": part}) for part in parts)
    reference = camshaft.build(DIGITS, device="cpu", effort=0)
    for part, result in zip(parts, results, strict=True):
        for name, want in reference.run([part]).items():
            np.testing.assert_allclose(result[name], want, rtol=1e-4, atol=1e-4, strict=True)
    assert batch_count(replica) == 2


def test_null_stands_for_an_absent_field():
    request = {**lookup([[2]], parameters=None), "id": None, "parameters": None, "outputs": None}
    assert values(ask(replica_of(LOOKUP), request)) == [TABLE[2]]


def test_bad_request_does_not_affect_its_batch(device):
    replica = replica_of(LOOKUP, device, max_batch_rows=3, max_delay_ms=LONG_DELAY_MS)
    first, bad, last = together(send(replica, lookup([[index]])) for index in (0, 99, 3))
    assert (values(first), values(last)) == ([10], [40])
    assert bad.status == 400
    assert "range" in json.loads(bad.body)["error"]
    assert batch_count(replica) == 1
    assert metric(replica, 'camshaft_requests_total{model="m",status="400"}') == 1


def test_only_compatible_shapes_are_joined(device):
    replica = replica_of(LOOKUP, device, max_batch_rows=2, max_delay_ms=LONG_DELAY_MS)
    indices = [[[0]], [[1, 2]], [[3]], [[2, 0]]]
    responses = together(send(replica, lookup(index)) for index in indices)
    assert [values(response) for response in responses] == [TABLE[index[0]].tolist() for index in indices]
    assert batch_count(replica) == 2


@pytest.mark.parametrize(("batching", "answer"), [("auto", 1), ("off", 1), ("on", 0.5)])
def test_dependent_rows_are_joined_only_on_demand(device, batching, answer):
    replica = replica_of(SOFTMAX_OVER_ROWS, device, batching=batching, max_batch_rows=2, max_delay_ms=LONG_DELAY_MS)
    for result in together(replica.infer({"x": np.zeros((1, 2), np.float32)}) for _ in range(2)):
        np.testing.assert_allclose(result["y"], [[answer, answer]], rtol=1e-6)


def test_forced_batching_falls_back_if_outputs_cannot_be_split():
    model = parse("g (float[n] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }")
    replica = replica_of(model, batching="on", max_batch_rows=2, max_delay_ms=LONG_DELAY_MS)
    assert [result["y"] for result in together(replica.infer({"x": np.float32([x])}) for x in (1, 2))] == [1, 2]


def test_full_queue_gets_429_and_then_drains():
    replica = replica_of(LOOKUP, max_queue=2)
    assert [response.status for response in together(send(replica, lookup([[0]])) for _ in range(3))] == [200, 200, 429]
    assert values(ask(replica, lookup([[1]]))) == [20]


def test_abandoned_request_gives_up_its_place():
    replica = replica_of(LOOKUP, max_queue=2, max_batch_rows=2, max_delay_ms=LONG_DELAY_MS)

    async def scenario():
        abandoned = asyncio.create_task(send(replica, lookup([[0]])))
        await asyncio.sleep(0)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        return await asyncio.gather(send(replica, lookup([[1]])), send(replica, lookup([[2]])))

    assert [values(response) for response in together([scenario()])[0]] == [[20], [30]]


async def upload(replica, pause_seconds):
    """Sends a byte at a time, for ever."""

    async def chunks():
        while True:
            yield b" "
            await asyncio.sleep(pause_seconds)

    return await replica.handle("POST", INFER, {}, chunks())


def test_stalled_uploads_hold_no_place():
    replica = replica_of(LOOKUP, max_queue=1, upload_timeout_seconds=600)

    async def scenario():
        stalled = [asyncio.create_task(upload(replica, 600)) for _ in range(3)]
        await asyncio.sleep(0.01)
        return await send(replica, lookup([[1]])), [task.done() for task in stalled]

    response, are_done = together([scenario()])[0]
    assert (values(response), are_done) == ([20], [False] * 3)


def test_uploads_that_stall_or_trickle_get_408():
    replica = replica_of(LOOKUP, upload_timeout_seconds=0.1)
    for response in together([upload(replica, 600), upload(replica, 0.02)]):
        assert (response.status, response.headers["connection"]) == (408, "close")


def test_size_limit_holds_however_the_body_comes():
    replica = replica_of(LOOKUP, max_request_bytes=200)
    compressed = {"content-encoding": "gzip"}
    assert ask(replica, b" " * 201).status == 413
    assert ask(replica, b"", headers={"content-length": "201"}).status == 413
    assert ask(replica, gzip.compress(b" " * 201), headers=compressed).status == 413
    assert ask(replica, b"not gzip", headers=compressed).status == 400
    assert values(ask(replica, gzip.compress(json.dumps(lookup([[1]])).encode()), headers=compressed)) == [20]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not JSON"),
        ([], '"inputs"'),
        ({"inputs": []}, "index"),
        ({"inputs": [3]}, '"name"'),
        ({"inputs": lookup([[0]])["inputs"] * 2}, "given twice"),
        (lookup([[0]], name="other"), 'no input "other"'),
        (lookup([[0]], datatype="FP32"), "takes INT64, not FP32"),
        (lookup([[0]], shape=[1, 2]), "has 2 elements, but 1 were sent"),
        (lookup([[0]], shape=[-1, 1]), "none negative"),
        (lookup([[0.5]]), "int64 cannot"),
        (lookup([[2**70]]), "only numbers"),
        (lookup([["0"]]), "only numbers"),
        (lookup([0]), "index"),
        (lookup([[0]], parameters={"binary_data_size": 8}), "0 bytes are left"),
        (lookup([[0]], parameters={"shared_memory_region": "r"}), "not supported"),
        (lookup([[0]], parameters={"shared_memory_byte_size": 8}), "not supported"),
        (lookup([[0]], parameters={"content_type": "base64"}), "not supported"),
        (lookup([[0]], parameters={"binary_data_size": 0}), "has both"),
        ({**lookup([[0]]), "parameters": {"sequence_id": 7}}, '"sequence_id" is not supported'),
        ({**lookup([[0]]), "parameters": {"sequence_id": "a"}}, '"sequence_id" is not supported'),
        ({**lookup([[0]]), "parameters": {"sequence_start": True}}, '"sequence_start" is not supported'),
        ({**lookup([[0]]), "outputs": [{"name": "value", "parameters": {"classification": 1}}]}, "not supported"),
        ({**lookup([[0]]), "outputs": [{"name": "other"}]}, 'no output "other"'),
    ],
)
def test_bad_request_gets_400_with_the_cause(body, cause):
    response = ask(replica_of(LOOKUP), body)
    assert response.status == 400
    assert cause in json.loads(response.body)["error"]


@pytest.mark.parametrize(
    ("onnx_type", "datatype", "data", "binary"),
    [
        ("bool", "BOOL", [True, False], b"\1\0"),
        ("uint64", "UINT64", [1, 2**64 - 1], b"\1" + bytes(7) + b"\xff" * 8),
        ("float16", "FP16", [1.0, -2.0], b"\x00\x3c\x00\xc0"),
        ("bfloat16", "BF16", [1.0, -2.0], b"\x80\x3f\x00\xc0"),
        ("string", "BYTES", ["é", ""], b"\2\0\0\0\xc3\xa9\0\0\0\0"),
    ],
)
def test_json_and_binary_forms_agree(onnx_type, datatype, data, binary):
    replica = replica_of(identity(f"{onnx_type}[n]"))
    tensor = {"name": "x", "datatype": datatype, "shape": [2]}

    response = ask(replica, {"inputs": [{**tensor, "data": data}], "parameters": {"binary_data_output": True}})
    assert response.body[int(response.headers[JSON_LENGTH]) :] == binary

    header = json.dumps({"inputs": [{**tensor, "parameters": {"binary_data_size": len(binary)}}]}).encode()
    assert values(ask(replica, header + binary, headers={JSON_LENGTH: str(len(header))})) == data
    assert ask(replica, header + binary + b"!", headers={JSON_LENGTH: str(len(header))}).status == 400
    assert ask(replica, header + binary, headers={JSON_LENGTH: "9999"}).status == 400


def test_parameters_that_leave_the_answer_alone_are_taken():
    parameters = {"priority": 1, "timeout": 10**6, "sequence_id": 0, "sequence_end": False, "trace": "abc"}
    assert values(ask(replica_of(LOOKUP), {**lookup([[2]]), "parameters": parameters})) == [30]


@pytest.mark.parametrize(
    ("type_text", "body", "shape"),
    [
        ("float[2, 3]", bytes(range(24)), [2, 3]),
        ("float[n, 3]", bytes(range(24)), [2, 3]),
        ("float[1, n]", bytes(range(24)), [1, 6]),
        ("int16[n, k, 2]", bytes(range(24)), [1, 6, 2]),
        ("double", bytes(range(8)), []),
        ("string[1]", b"\xff\0a\0", [1]),
    ],
)
def test_raw_binary_request(type_text, body, shape):
    response = ask(replica_of(identity(type_text)), body, headers={JSON_LENGTH: "0"})
    assert response.status == 200, response.body
    split = int(response.headers[JSON_LENGTH])
    assert json.loads(response.body[:split])["outputs"][0]["shape"] == shape
    assert response.body[split:] == (b"\4\0\0\0" if "string" in type_text else b"") + body


@pytest.mark.parametrize(
    ("model", "size_bytes", "cause"),
    [
        (ARITHMETIC, 24, "one input"),
        (identity("float[n]"), 7, "whole number"),
        (identity("float[n, 3]"), 16, "do not fill"),
        (identity("float[1, n, k]"), 16, "free sizes"),
        (identity("string[2]"), 16, "do not fill"),
    ],
    ids=["two_inputs", "part_of_an_element", "part_of_a_row", "two_free_sizes", "two_strings"],
)
def test_raw_binary_request_of_no_certain_shape_is_refused(model, size_bytes, cause):
    response = ask(replica_of(model), bytes(size_bytes), headers={JSON_LENGTH: "0"})
    assert response.status == 400
    assert cause in json.loads(response.body)["error"]


def test_compressed_body_that_is_cut_short_is_refused():
    cut = gzip.compress(bytes(400), compresslevel=0)[:-48]
    response = ask(replica_of(identity("float[n]")), cut, headers={JSON_LENGTH: "0", "content-encoding": "gzip"})
    assert response.status == 400


@pytest.mark.parametrize(
    ("model", "max_batch_size", "data_type", "dims"),
    [
        (LOOKUP, 32, "TYPE_INT64", [-1]),
        (SOFTMAX_OVER_ROWS, 0, "TYPE_FP32", [-1, 2]),
        (identity("string[n]"), 0, "TYPE_STRING", [-1]),
        (identity("float16[1, 3]"), 0, "TYPE_FP16", [1, 3]),
    ],
    ids=["batches", "dependent_rows", "one_axis", "fixed"],
)
def test_config_leaves_out_the_first_axis_only_of_a_model_that_batches(model, max_batch_size, data_type, dims):
    config = json.loads(ask(replica_of(model), path="/v2/models/m/config", method="GET").body)
    assert (config["name"], config["max_batch_size"]) == ("m", max_batch_size)
    assert (config["input"][0]["data_type"], config["input"][0]["dims"]) == (data_type, dims)
    assert config["output"][0]["dims"] == dims


def test_response_has_the_id_and_only_the_requested_outputs():
    response = ask(replica_of(LOOKUP), {**lookup([[1, 2]]), "id": "abc", "outputs": [{"name": "negated"}]})
    assert json.loads(response.body) == {
        "model_name": "m",
        "model_version": "1",
        "id": "abc",
        "outputs": [{"name": "negated", "datatype": "INT64", "shape": [1, 2], "data": [-1, -2]}],
    }


def test_routes():
    replica = replica_of(LOOKUP)
    statuses = {
        "/v2": 200,
        "/v2/health/live": 200,
        "/v2/health/ready": 200,
        "/v2/models/m/versions/1/ready": 200,
        "/v2/models/m/versions/2": 404,
        "/v2/models/m/versions/2/config": 404,
        "/v2/models/other/ready": 404,
        "/": 404,
        INFER: 405,
    }
    assert {path: ask(replica, path=path, method="GET").status for path in statuses} == statuses
    metadata = json.loads(ask(replica, path="/v2/models/m", method="GET").body)
    assert metadata["inputs"] == [{"name": "index", "datatype": "INT64", "shape": [-1, -1]}]


def test_what_cannot_be_served_is_refused_at_the_start():
    with pytest.raises(camshaft.Error, match="is a sequence"):
        replica_of(identity("seq(float[n])"))
    with pytest.raises(camshaft.Error, match="cannot name a model"):
        Replica(camshaft.build(LOOKUP, device="cpu"), "a/b")
    with pytest.raises(ValueError, match="max_queue"):
        Settings(max_queue=0)
