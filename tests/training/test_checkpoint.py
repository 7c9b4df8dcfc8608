"""Checkpoints: round trips, the format's promise, damage, and resuming."""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tests.training import released_run
from tinygrad_nn import nn, optim

FORMAT_1 = Path(__file__).with_name("format_1.safetensors")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def opened(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.get_tensors(), file.metadata()


DTYPES = ["f2", "f4", "f8", ">f8", "i1", "i8", "u1", "u8", "?"]


@given(arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, min_side=0)))
def test_arrays_come_back_in_any_memory_order(path, array):
    state = {"plain": array, "transposed": array.T, "reversed": np.flip(array)}
    tn.save(state, path)
    loaded = tn.load(path)
    assert list(loaded) == list(state)
    for key, value in state.items():
        assert (loaded[key].dtype.name, loaded[key].shape) == (value.dtype.name, value.shape)
        np.testing.assert_array_equal(loaded[key], value)


@given(
    st.dictionaries(
        st.text() | st.integers(),
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
            lambda inner: (
                st.lists(inner, max_size=3)
                | st.tuples(inner)
                | st.dictionaries(st.text(), inner, max_size=2)
            ),
            max_leaves=5,
        ),
        max_size=4,
    )
)
def test_plain_values_come_back(path, state):
    tn.save(state, path)
    assert repr(tn.load(path)) == repr(state)


def test_keys_are_written_as_they_are(path, new_net, assert_same):
    model = new_net(noisy=True)
    tn.save(model.state_dict(), path)
    assert set(safetensors.numpy.load_file(path)) == set(model.state_dict())
    assert_same(tn.load(path), model.state_dict())


def test_tensors_that_need_gradients_are_saved(path):
    tn.save({"w": tn.Value([1.0, 2.0]) * 2}, path)
    assert tn.load(path)["w"].tolist() == [2, 4]


def test_format_1_still_loads():
    model = nn.MLP(2, [1])
    optimizer = optim.Adam(model.parameters())
    state = tn.load(FORMAT_1, {"model": model, "optimizer": optimizer, "random": tn.random_state})
    assert model([1.0, 10.0]).item() == 0.5 - 20 + 0.25
    assert optimizer.lr == 0.125
    assert tn.rand().item() == np.random.default_rng(7).random()
    assert state["notes"] == {"epoch": 3, "best": -np.inf, 1: ("δ", None, [True, 0.1])}


def test_a_run_of_the_first_release_resumes(assert_same):
    run = released_run.start()
    state = tn.load(released_run.FIXTURE, into=run)
    for key, pushed in released_run.push(run).items():
        assert_same({name: pushed[name] for name in state["pushed"][key]}, state["pushed"][key])

    tn.load(released_run.FIXTURE, into=run)
    history = released_run.train(run, 2, tn.History(state["history"]))
    # Layers round differently from one machine to the next.
    assert_same(history, state["later"]["history"], rtol=1e-9)
    assert_same(run["model"].state_dict(), state["later"]["model"], rtol=1e-9)


def test_a_run_of_the_first_release_is_refused_by_another_rule():
    optimizer = optim.RMSprop(
        [{"params": g.params} for g in released_run.start()["optimizer"].param_groups]
    )
    with pytest.raises(tn.CheckpointError, match="alpha' is missing"):
        tn.load(released_run.FIXTURE, into={"optimizer": optimizer})


def test_saving_still_writes_format_1(path, assert_same):
    tn.save(tn.load(FORMAT_1), path)
    (tensors, metadata), (old_tensors, old_metadata) = opened(path), opened(FORMAT_1)
    assert metadata == old_metadata
    assert_same(dict(sorted(tensors.items())), dict(sorted(old_tensors.items())))


def test_the_file_is_as_documented(path):
    tn.save({"b": {"w": np.float32([[1, 2]])}, "a": np.int8(3), "n": 4}, path)
    _, metadata = opened(path)
    layout = metadata["tinygrad_nn.layout"]
    assert json.loads(layout) == {
        "dict": [["b", {"dict": [["w", {"array": "b/w"}]]}], ["a", {"array": "a"}], ["n", 4]]
    }
    hashed = layout.encode() + b"\na\nint8\n\n\x03" + b"\nb/w\nfloat32\n1,2\n\0\0\x80\x3f\0\0\0\x40"
    assert metadata["tinygrad_nn.checksum"] == "sha256:" + hashlib.sha256(hashed).hexdigest()
    assert metadata["tinygrad_nn.format_version"] == "1"


@pytest.mark.parametrize(
    ("size", "version", "method"), [(2**20 - 1, "1", "sha256"), (2**20, "2", "xxh128")]
)
def test_a_large_file_has_the_quick_checksum(path, size, version, method):
    weights = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    tn.save({"w": weights}, path)
    _, metadata = opened(path)
    hashed = f"{metadata['tinygrad_nn.layout']}\nw\nuint8\n{size}\n".encode() + weights.tobytes()
    digest = {"sha256": hashlib.sha256, "xxh128": xxhash.xxh3_128}[method](hashed).hexdigest()
    assert metadata["tinygrad_nn.checksum"] == f"{method}:{digest}"
    assert metadata["tinygrad_nn.format_version"] == version
    np.testing.assert_array_equal(tn.load(path)["w"], weights, strict=True)
    whole = path.read_bytes()
    for at in (-size, -size // 2, -1, whole.index(method.encode()), whole.index(b"array")):
        changed = bytearray(whole)
        changed[at] ^= 1
        path.write_bytes(changed)
        with pytest.raises(tn.CheckpointError, match="failed its checksum"):
            tn.load(path)


def test_a_large_file_in_format_1_opens(path):
    weights, layout = np.ones(2**21, np.uint8), '{"dict":[["w",{"array":"w"}]]}'
    digest = hashlib.sha256(f"{layout}\nw\nuint8\n{2**21}\n".encode() + weights.tobytes())
    fields = {"format_version": "1", "layout": layout, "checksum": f"sha256:{digest.hexdigest()}"}
    metadata = {f"tinygrad_nn.{name}": value for name, value in fields.items()}
    safetensors.numpy.save_file({"w": weights}, path, metadata)
    np.testing.assert_array_equal(tn.load(path)["w"], weights, strict=True)


def test_every_truncation_is_named(path):
    tn.save({"w": np.arange(3.0)}, path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(tn.CheckpointError, match="is truncated"):
            tn.load(path)


def test_every_changed_byte_is_caught(path):
    tn.save({"w": np.arange(3.0), "epoch": 3}, path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        in_data = at >= len(whole) - 24
        with pytest.raises(tn.CheckpointError, match="failed its checksum" if in_data else None):
            tn.load(path)


def test_a_damaged_record_of_what_is_trained_misplaces_nothing(path):
    model = nn.Linear(1, 1)
    run = {"model": model, "optimizer": optim.SGD(model.parameters())}
    tn.save(run, path)
    tensors, metadata = opened(path)
    assert json.loads(metadata["tinygrad_nn.trained"]) == {
        "optimizer": ["model/weight", "model/bias"]
    }
    safetensors.numpy.save_file(tensors, path, metadata | {"tinygrad_nn.trained": "{"})
    with pytest.raises(tn.CheckpointError, match="does not match"):
        tn.load(path, into=run)


def test_an_object_that_never_loads_does_not_hold_up_the_others(path, assert_same):
    class Stubborn:
        def state_dict(self):
            return {}

        def load_state_dict(self, state):
            raise OSError

    model = nn.Linear(1, 1)
    before = model.state_dict()
    tn.save({"model": nn.Linear(1, 1), "other": {}}, path)
    with pytest.raises(OSError):
        tn.load(path, into={"model": model, "other": Stubborn()})
    assert_same(model.state_dict(), before)


def test_a_buffer_that_is_part_of_a_graph_stops_the_whole_load(assert_same):
    model, state = nn.BatchNorm1d(1), nn.BatchNorm1d(1).state_dict() | {"weight": [5.0]}
    model.running_var[0] = tn.Value(2.0) * 2
    with pytest.raises(ValueError, match=r"'running_var'.*part of a graph"):
        model.load_state_dict(state)
    assert model.weight.item() == 1


def test_a_newer_format_is_named(path):
    tensors, metadata = opened(FORMAT_1)
    safetensors.numpy.save_file(tensors, path, metadata | {"tinygrad_nn.format_version": "3"})
    with pytest.raises(tn.CheckpointError, match=r"format '3'.*Upgrade"):
        tn.load(path)


def test_other_files(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        tn.load(path)
    with pytest.raises((IsADirectoryError, PermissionError)):
        tn.load(path.parent)
    path.write_bytes(pickle.dumps({"weights": list(range(50))}))
    with pytest.raises(tn.CheckpointError, match=r"not a safetensors file.*torch\.save_file"):
        tn.load(path)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"a": {"f": print}}, "cannot save 'a/f'"),
        ({"a": np.array(["text"])}, "cannot save 'a'.*strings"),
        ({(1, 2): 3}, "keys are strings or integers"),
        ({"a/b": np.ones(1), "a": {"b": np.ones(1)}}, "'a/b' is already taken"),
        ({"__metadata__": np.ones(1)}, "already taken"),
        ("swapped.safetensors", r"save\(state, path\)"),
    ],
)
def test_a_refused_save_keeps_the_old_file(path, state, message):
    tn.save({"epoch": 1}, path)
    with pytest.raises((TypeError, ValueError), match=message):
        tn.save(state, path)
    assert tn.load(path) == {"epoch": 1}
    assert os.listdir(path.parent) == [path.name]


def test_a_crash_during_a_save_keeps_the_old_file(path):
    tn.save({"epoch": 1}, path)
    crash = (
        "import os, sys, tinygrad_nn as tn\n"
        "os.fsync = lambda file: os._exit(9)\n"
        "tn.save({'epoch': 2}, sys.argv[1])"
    )
    root = Path(tn.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", crash, path], cwd=root).returncode == 9
    assert tn.load(path) == {"epoch": 1}


def test_a_mismatch_changes_nothing(path, new_net, assert_same):
    saved = nn.MLP(4, [6, 3])
    tn.save({"model": saved, "optimizer": optim.Adam(saved.parameters()), "epoch": 1}, path)
    model = new_net()
    before = model.state_dict()
    for other, message in [
        ({"optimizer": optim.SGD(model.parameters())}, "does not match 'optimizer'"),
        ({"random": tn.random_state}, "has no 'random'"),
        ({"optimizer": tn.random_state}, "a random state is"),
        ({"epoch": model}, "no state dict there"),
    ]:
        with pytest.raises(tn.CheckpointError, match=message):
            tn.load(path, into={"model": model, **other})
        assert_same(model.state_dict(), before)
    with pytest.raises(tn.CheckpointError, match=r"'model'.*saved shape is \(6, 4\)"):
        tn.load(path, into={"model": nn.MLP(4, [7, 3])})
    with pytest.raises(tn.CheckpointError, match="does not match this MLP"):
        tn.load(path, into=model)
    with pytest.raises(TypeError, match="'epoch' has no load_state_dict"):
        tn.load(path, into={"epoch": 0})


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("hooks", [False, True])
def test_resuming_gives_the_uninterrupted_run(path, blobs, new_net, assert_same, jit, noisy, hooks):
    def start():
        model = new_net(noisy, "float32")
        optimizer = optim.AdamW(model.parameters(), 0.01)
        schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, 7)
        run = {"model": model, "optimizer": optimizer, "schedule": schedule}
        return run | {"random": tn.random_state}

    def train(run, epochs, history=None):
        options = {"schedule": run["schedule"], "validation": 0.2} if hooks else {}
        return tn.fit(
            run["model"], *blobs, "cross_entropy", run["optimizer"], epochs=epochs,
            batch_size=10, history=history, jit=jit, **options,
        )  # fmt: skip

    whole = start()
    expected = train(whole, 7)

    first = start()
    tn.save(first | {"history": train(first, 3)}, path)
    second = start()
    state = tn.load(path, into=second)
    assert train(second, 4, tn.History(state["history"])) == expected
    for key in ("model", "optimizer", "schedule"):
        assert_same(second[key].state_dict(), whole[key].state_dict())


def test_a_run_that_saves_each_epoch_resumes_after_a_crash(path, blobs, new_net, assert_same, jit):
    def train(resume=False, crash_at=None):
        model = new_net(noisy=True)
        optimizer = optim.Adam(model.parameters())
        run = {"model": model, "optimizer": optimizer, "random": tn.random_state}
        history = tn.History(tn.load(path, into=run)["history"] if resume else {})

        def save(history):
            if history.epochs == crash_at:
                raise MemoryError
            tn.save(run | {"history": history}, path)

        tn.fit(
            model, *blobs, "cross_entropy", optimizer, epochs=5 - history.epochs, batch_size=10,
            history=history, callback=save, jit=jit,
        )  # fmt: skip
        return history, model.state_dict()

    expected = train()
    with pytest.raises(MemoryError):
        train(crash_at=3)
    history, state = train(resume=True)
    assert history == expected[0]
    assert_same(state, expected[1])


def test_weights_go_to_pytorch_and_back(path):
    torch = pytest.importorskip("torch")
    torch_files = pytest.importorskip("safetensors.torch")

    def build(nn, **dtype):
        return nn.Sequential(
            nn.Conv2d(1, 2, 3, **dtype), nn.BatchNorm2d(2, **dtype), nn.ReLU(), nn.Flatten(),
            nn.Linear(18, 3, **dtype),
        )  # fmt: skip

    ours, theirs = build(nn, dtype="float32"), build(torch.nn)
    x = np.random.default_rng(0).normal(size=(8, 1, 5, 5)).astype(np.float32)

    def assert_equal_outputs():
        outputs = theirs.eval()(torch.from_numpy(x)).detach().numpy()
        np.testing.assert_allclose(tn.predict(ours, x), outputs, atol=1e-6)

    tn.fit(ours, x, np.arange(8) % 3, "cross_entropy", epochs=2)
    tn.save(ours, path)
    theirs.load_state_dict(torch_files.load_file(path))
    assert_equal_outputs()

    for save in (torch_files.save_file, tn.save):
        theirs = build(torch.nn)
        theirs(torch.from_numpy(x))
        save(theirs.state_dict(), path)
        tn.load(path, into=ours)
        assert_equal_outputs()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_tied_weights_come_from_pytorch_in_any_precision(path, dtype):
    torch = pytest.importorskip("torch")
    torch_files = pytest.importorskip("safetensors.torch")

    def build(nn, is_tied=True):
        model = nn.Sequential(nn.Embedding(5, 2), nn.Linear(2, 5))
        if is_tied:
            model[1].weight = model[0].weight
        return model

    torch.manual_seed(0)
    ours, theirs = build(nn), build(torch.nn).to(getattr(torch, dtype))
    torch_files.save_model(theirs, str(path))
    state = tn.load(path, into=ours)
    assert state["0.weight"].dtype == ("float32" if dtype == "bfloat16" else dtype)
    for key, value in theirs.state_dict().items():
        assert ours.state_dict()[key].tolist() == value.tolist()
    assert ours.load_state_dict({"1.weight": state["0.weight"]}, strict=False) == (["1.bias"], [])
    with pytest.raises(tn.CheckpointError, match=r"'1\.weight' is missing"):
        tn.load(path, into=build(nn, is_tied=False))

    torch_files.save_file({"w": torch.ones(2).to(torch.float8_e5m2)}, path)
    with pytest.raises(tn.CheckpointError, match="type that NumPy lacks"):
        tn.load(path)


def test_a_large_tensor_is_saved_whole_with_one_copy(path):
    state = {"w": tn.arange(1_000_003.0), "turned": tn.arange(6.0).reshape(2, 3).T}
    tn.save(state, path)
    tracemalloc.start()
    tn.save(state, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * path.stat().st_size
    assert all(np.array_equal(x, state[name].data) for name, x in tn.load(path).items())


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x.sum()])
def test_a_batched_tensor_is_not_saved(path, part):
    with pytest.raises(TypeError, match="cannot save 'x': vmap"):
        tn.vmap(lambda x: tn.save({"x": part(x)}, path))(tn.ones((2, 3)))
    assert not path.exists()
