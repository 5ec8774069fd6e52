"""What a batch job reads, writes and resumes, without Ray."""

import numpy as np
import onnx
import pytest
from serving_models import LOOKUP, SOFTMAX_OVER_ROWS, TABLE

import camshaft
from small_models import ARITHMETIC, identity, parse, save_with_data

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

from camshaft.serving._job import close_job, identify, open_job, process_chunk  # noqa: E402


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def run(model, source, output, max_rows=4, identity="model", outputs=None):
    """Gives the work that was found, and the failures. Every chunk is done twice, as after a lost worker."""
    engine = camshaft.build(model, device="cpu", effort=0, outputs=outputs)
    file_format, work = open_job(engine, identity, source, output)
    failures = []
    for chunk in (chunk for task in work.tasks for chunk in file_format.read(task)):
        process_chunk(engine, file_format, chunk, max_rows)
        failures += process_chunk(engine, file_format, chunk, max_rows)
    close_job(output)
    return work, failures


def test_files_are_keyed_by_path_and_bad_ones_are_retried(source, output):
    (source / "deep").mkdir()
    np.save(source / "a.npy", [[0, 1]])
    np.savez(source / "deep/b.npz", index=[[2, 3], [3, 3]])
    np.save(source / "range.npy", [[0, 9]])
    np.save(source / "type.npy", [[0.0, 1.0]])
    (source / "damaged.npz").write_bytes(b"PK\3\4")

    _, failures = run(LOOKUP, source, output)
    assert [failure.split(":")[0] for failure in failures] == ["damaged.npz", "range.npy", "type.npy"]
    assert np.load(output / "a.npz")["value"].tolist() == [[10, 20]]
    assert np.load(output / "deep/b.npz")["negated"].tolist() == [[-2, -3], [-3, -3]]

    np.save(source / "range.npy", [[3]])
    work, failures = run(LOOKUP, source, output)
    assert (work.finished_earlier, work.pending, len(failures)) == (2, 3, 2)
    assert np.load(output / "range.npz")["value"].tolist() == [[40]]


def test_items_run_apart_when_they_must(source, output):
    for name in "ab":
        np.save(source / name, np.zeros((1, 2), np.float32))
    run(SOFTMAX_OVER_ROWS, source, output, max_rows=1)
    assert np.load(output / "b.npz")["y"].tolist() == [[1, 1]]


def test_one_array_is_not_enough_for_two_inputs(source, output):
    np.save(source / "a.npy", np.zeros((1, 3), np.float32))
    assert "need an .npz file" in run(ARITHMETIC, source, output)[1][0]


def test_parquet_rows_are_keyed_and_resumed_without_duplicates(source, output):
    rows = [[9], [0, 1], None, [3], [], [2, 2], [1, None]]
    pq.write_table(pa.table({"index": rows}), source / "a.parquet", row_group_size=4)
    (source / "damaged.parquet").write_bytes(b"PAR1")

    _, failures = run(LOOKUP, source, output)
    keys = [failure.split(":")[0] for failure in failures]
    assert keys == ["a.parquet, row 0", "a.parquet, row 2", "a.parquet, row 6", "damaged.parquet"]

    rows[0], rows[2], rows[6] = [0], [1], [2]
    pq.write_table(pa.table({"index": rows}), source / "a.parquet", row_group_size=4)
    work, failures = run(LOOKUP, source, output)
    assert (work.finished_earlier, len(failures)) == (4, 1)
    table = pq.read_table(output).sort_by("input_row").to_pydict()
    assert table["input_row"] == list(range(7))
    assert set(table["input_file"]) == {"a.parquet"}
    assert table["value"] == [TABLE[row].tolist() for row in rows]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[[1.0, 2.0], [3.0, 4.0]]]),
        pa.array([[1, 2, 3, 4]], pa.list_(pa.int8(), 4)),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.float32([[[1, 2], [3, 4]]])),
    ],
    ids=["nested", "flat", "tensor"],
)
def test_parquet_forms_of_a_tensor(source, output, column):
    pq.write_table(pa.table({"x": column}), source / "a.parquet")
    assert run(identity("float[n, 2, 2]"), source / "a.parquet", output)[1] == []
    assert pq.read_table(output)["y"].to_pylist() == [[[1, 2], [3, 4]]]


def test_files_need_not_hold_an_input_that_the_chosen_outputs_do_without(source, output, tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(
        parse("g (float[n, 2] x, float[n] z) => (y) { h = Neg(x) y = Unheard(h, z) }").SerializeToString()
    )
    np.save(source / "a.npy", np.float32([[1, 2]]))
    pq.write_table(pa.table({"x": [[1.0, 2.0]]}), tmp_path / "without.parquet")
    pq.write_table(pa.table({"x": [[1.0, 2.0]], "z": [3.0]}), tmp_path / "with.parquet")

    assert run(model, source, output, outputs="h")[1] == []
    assert np.load(output / "a.npz")["h"].tolist() == [[-1, -2]]
    for name in ("without", "with"):
        assert run(model, tmp_path / f"{name}.parquet", tmp_path / name, outputs="h")[1] == []
        assert pq.read_table(tmp_path / name)["h"].to_pylist() == [[-1, -2]]


def test_the_chosen_outputs_and_the_weights_of_a_damaged_model_tell_jobs_apart(tmp_path):
    path = save_with_data(tmp_path / "a/model.onnx")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer.add(name="damaged", data_type=onnx.TensorProto.FLOAT, dims=[2])
    path.write_bytes(model.SerializeToString())
    engine = camshaft.build(path, device="cpu", outputs="y")
    before = identify(engine, path, 1, ["y"])
    assert before != identify(engine, path, 1, ["c"])
    np.full(256, 2, np.float32).tofile(path.with_name(model.graph.initializer[1].external_data[0].value))
    assert before != identify(engine, path, 1, ["y"])


def test_jobs_that_would_go_wrong_are_refused(source, output):
    with pytest.raises(camshaft.Error, match="has none"):
        run(LOOKUP, source, output)
    np.save(source / "a.npy", [[0]])
    with pytest.raises(camshaft.Error, match="inside the input"):
        run(LOOKUP, source, source / "out")
    run(LOOKUP, source, output)
    with pytest.raises(camshaft.Error, match="did not write"):
        run(LOOKUP, source, output, identity="another model")
    np.savez(source / "a.npz", index=[[0]])
    with pytest.raises(camshaft.Error, match="would both have the output"):
        run(LOOKUP, source, output)


@pytest.mark.parametrize("file", ["w.data", "inner.data", "constant.data"])
def test_a_model_is_known_by_all_its_weights_and_not_by_its_place(file, tmp_path):
    def identity_of(path):
        return identify(camshaft.build(path, device="cpu"), path, 32)

    first, second = (save_with_data(tmp_path / folder / "model.onnx") for folder in "ab")
    assert identity_of(first) == identity_of(second)
    np.full(256, 2, np.float32).tofile(second.with_name(file))
    assert identity_of(first) != identity_of(second)


@pytest.mark.parametrize(("model", "count"), [(LOOKUP, 1), (SOFTMAX_OVER_ROWS, 3)], ids=["independent", "dependent"])
def test_batching_tells_jobs_apart_only_if_it_changes_results(model, count, tmp_path):
    engine = camshaft.build(model, device="cpu")
    engine.save(tmp_path / "model.engine")
    assert len({identify(engine, tmp_path / "model.engine", rows) for rows in (1, 2, 32)}) == count


def test_links_and_capitals_are_run_and_all_else_is_named(source, output, tmp_path):
    (tmp_path / "shard").mkdir()
    np.save(tmp_path / "shard/a.npy", [[0]])
    (source / "B.NPY").write_bytes((tmp_path / "shard/a.npy").read_bytes())
    (source / "notes.txt").touch()
    links = {"linked": "../shard", "again": "../shard", "up": "..", "self": ".", "gone.npy": "nowhere", "knot": "knot"}
    for name, target in links.items():
        (source / name).symlink_to(target)
    (tmp_path / "shard/back").symlink_to(source)

    work, failures = run(LOOKUP, source, output)
    written = sorted(str(path.relative_to(output)) for path in output.rglob("*.npz"))
    assert written == ["B.npz", "again/a.npz", "linked/a.npz"]
    assert [failure.split(":")[0] for failure in failures] == ["gone.npy"]
    for name in ("notes.txt", "up", "self", "knot", "linked/back"):
        assert str(source / name) in " ".join(work.notes)


def test_parquet_files_that_differ_only_in_their_suffix_are_refused(source, output):
    for name in ("a.parquet", "a.PARQUET"):
        pq.write_table(pa.table({"index": [[0]]}), source / name)
    with pytest.raises(camshaft.Error, match="would both have the output"):
        run(LOOKUP, source, output)


def test_outputs_never_pass_for_inputs(source, output):
    np.savez(source / "a.npz", index=[[0]])
    run(LOOKUP, source, output)
    with pytest.raises(camshaft.Error, match="inside the output folder"):
        run(LOOKUP, output / "a.npz", output)
    (source / "link").symlink_to(output)
    with pytest.raises(camshaft.Error, match="inside the input"):
        run(LOOKUP, source, output)
