import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value, nn, optim
from tinygrad_nn.autograd.modes import current_scope
from tinygrad_nn.nn import functional as F

X = np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, 3.0]])


class Net(nn.Module):
    def __init__(self):
        self.blocks = [nn.Linear(2, 2), {"norm": (nn.BatchNorm1d(2),)}]
        self.head = nn.Linear(2, 2, bias=False)
        self.head.weight = self.blocks[0].weight
        self.scale = nn.Parameter(2)
        self.table = Tensor([1.0, 2.0])
        self.register_buffer("scratch", [0.0], persistent=False)

    def forward(self, x):
        return self.head(self.blocks[1]["norm"][0](self.blocks[0](x))) * self.scale


def values(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def train(model, opt=None):
    opt = opt or optim.SGD(model.parameters(), lr=0.1)
    opt.zero_grad()
    F.mse_loss(model(X), X).backward()
    opt.step()


def test_state_is_found_through_lists_dicts_and_tuples():
    net = Net()
    norm = "blocks.1.norm.0"
    assert [name for name, _ in net.named_modules()] == ["", "blocks.0", norm, "head"]
    assert list(dict(net.named_parameters())) == [
        "scale", "blocks.0.weight", "blocks.0.bias", f"{norm}.weight", f"{norm}.bias",
    ]  # fmt: skip
    assert len(net.buffers()) == 4
    assert {"head.weight", "blocks.0.weight", f"{norm}.running_var"} <= set(net.state_dict())
    assert not {"scratch", "table"} & set(net.state_dict())


def test_cycles_end():
    net = Net()
    before = list(net.state_dict())
    net.head.owner = net
    net.blocks.append(net.blocks)
    assert list(net.state_dict()) == before
    assert len(net.parameters()) == 5
    assert "Net(...)" in repr(net)


def test_values_are_parameters_but_results_are_not():
    net = nn.Module()
    net.w = [Value(1.0), Value(2.0)]
    net.last_output = net.w[0] * 2
    assert list(net.state_dict()) == ["w.0", "w.1"]
    with pytest.raises(TypeError, match=r"w\.0.*nn\.Parameter"):
        net.freeze()


def test_state_that_has_no_stable_path_is_refused():
    net = nn.Module()
    net.parts = {nn.Linear(1, 1)}
    with pytest.raises(TypeError, match="parts is a set"):
        net.parameters()
    net.parts = {1: nn.Parameter(1.0), "1": nn.Parameter(2.0)}
    with pytest.raises(ValueError, match=r"parts\.1"):
        net.state_dict()


def test_train_and_eval_reach_every_module():
    net = Net().eval()
    assert not any(module.training for module in net.modules())
    assert all(module.training for module in net.train().modules())
    with pytest.raises(TypeError, match=r"tn\.fit"):
        net.train(X)


def test_apply_visits_children_first():
    net, seen = Net(), []
    net.apply(seen.append)
    assert seen == [*net.children(), net]


def test_a_frozen_layer_is_kept_and_left_alone():
    model = nn.MLP(2, [3, 2], "tanh")
    opt = optim.Adam(model.parameters(), weight_decay=0.1)
    train(model, opt)
    model.layers[0].freeze()
    before = values(model)
    train(model, opt)
    assert [values(model)[key] == before[key] for key in before] == [True, True, False, False]
    model.unfreeze()
    train(model, opt)
    assert values(model)["layers.0.weight"] != before["layers.0.weight"]


def test_assigning_data_keeps_the_parameter_and_its_optimizer():
    layer = nn.Linear(2, 2, dtype="float32")
    weight, opt = layer.weight, optim.SGD(layer.parameters(), lr=0.1)
    layer.weight = [[1, 2], [3, 4]]
    layer.bias.data = np.ones(2)
    assert layer.weight is weight and weight.dtype == np.float32
    assert layer([1, 1]).tolist() == [4, 8]
    train(layer, opt)
    assert layer([1, 1]).tolist() != [4, 8]
    with pytest.raises(ValueError, match="shape"):
        layer.weight = np.ones((3, 2))
    with pytest.raises(TypeError, match="no gradient would reach"):
        layer.weight = layer.weight.T


def test_augmented_assignment_updates_parameters_and_buffers():
    net = Net()
    scale, scratch = net.scale, net.scratch
    net.scratch += 1
    with tn.no_grad():
        net.scale -= 0.5
    assert (scale.item(), scratch.tolist()) == (1.5, [1.0])
    assert net.scale is scale and net.scratch is scratch


@pytest.mark.parametrize("convert", [lambda t: t, Tensor.numpy, Tensor.tolist])
def test_a_state_dict_is_a_snapshot_that_loads_back(convert):
    net = Net()
    before, state = values(net), net.state_dict()
    train(net)
    assert values(net) != before
    net.load_state_dict({key: convert(value) for key, value in state.items()})
    assert values(net) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": None}, "'scale' is missing"),
        ({"extra": 1.0}, "'extra' is unexpected"),
        ({"blocks.0.bias": np.ones(3)}, r"\(3,\), but \(2,\)"),
        ({"blocks.0.bias": 1.0}, r"\(\), but \(2,\)"),
        ({"blocks.0.bias": ["a", "b"]}, "strings"),
        ({"blocks.0.bias": [1e300, 0]}, "does not fit in float32"),
        ({"blocks.1.norm.0.num_batches_tracked": 1.5}, "does not fit in int64"),
        ({"head.weight": np.ones((2, 2))}, "tied"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    net = Net().to("float32")
    before = values(net)
    state = {
        key: value for key, value in (Net().state_dict() | change).items() if value is not None
    }
    with pytest.raises(ValueError, match=message):
        net.load_state_dict(state)
    assert values(net) == before


def test_a_lenient_load_reports_what_it_passed_over():
    layer = nn.Linear(1, 1)
    assert layer.load_state_dict({"bias": [3], "other": 1}, strict=False) == (["weight"], ["other"])
    assert layer.bias.item() == 3


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_trains_on_its_own_and_keeps_its_ties(clone):
    net = Net()
    train(net)
    net.scale.requires_grad = False
    before, twin = values(net), clone(net)
    assert values(twin) == before
    assert twin.head.weight is twin.blocks[0].weight
    assert type(twin.scale) is nn.Parameter and not twin.scale.requires_grad
    train(twin)
    assert values(net) == before != values(twin)
    train(net)
    assert values(net) == values(twin)


@pytest.mark.parametrize("name", F.ACTIVATIONS)
def test_a_net_pickles_with_its_activation_as_a_function(name):
    model = nn.Sequential(nn.MLP(2, [3, 2], F.ACTIVATIONS[name]), nn.ReLU())
    assert_array_equal(pickle.loads(pickle.dumps(model))(X).data, model(X).data)


def test_to_converts_floats_alone():
    net = Net()
    train(net)
    stale = optim.Adam(net.parameters())
    train(net.to("float32"))
    assert {t.dtype.name for t in net.state_dict().values()} == {"float32", "int64"}
    assert net(X).dtype == np.float32
    with pytest.raises(ValueError, match="new optimizer"):
        train(net, stale)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_no_gradient_of_the_old_dtype_outlives_a_conversion(is_frozen):
    layer = nn.Linear(2, 1)
    layer.weight.name = "w"
    loss = layer(X).sum()
    loss.backward()
    layer.requires_grad_(not is_frozen).float()
    assert (layer.weight.requires_grad, layer.weight.name) == (not is_frozen, "w")
    layer.unfreeze()
    loss.backward()
    assert layer.weight.grad is None


def test_ops_know_the_modules_that_they_ran_in():
    model = nn.MLP(2, [1])
    layer, kind, (outer, _, top) = model(X)._node.scope
    assert (layer(), kind, outer(), top) == (model.layers[0], nn.Layer, model, None)
    with pytest.raises(ValueError, match="width"):
        model([1, 2, 3])
    assert current_scope() is None


def test_repr_and_summary():
    model = nn.Sequential(nn.MLP(2, [3], bias=False), nn.Dropout(0.1), nn.Linear(3, 1000))
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (0): MLP(",
        "    (layers.0): Layer(2, 3, activation=None, bias=False)",
        "  )",
        "  (1): Dropout(p=0.1)",
        "  (2): Linear(3, 1000)",
        ")",
    ]
    model[0].freeze()
    assert "weight (3, 2) frozen" in model.summary()
    assert model.summary().endswith("4,006 parameters, 4,000 trainable")
    assert repr(model.summary()) == model.summary()  # a notebook shows the repr
    assert "weight (2, 2) tied" in Net().summary()
    assert Net().summary().endswith("11 parameters, 11 trainable")


def test_containers():
    first, last = nn.Linear(2, 3), nn.Linear(3, 1)
    model = nn.Sequential(first, tn.tanh).append(last)
    assert_array_equal(model[1:](first(X)).data, model(X).data)
    assert (len(model), model[-1], list(model[1:].state_dict())) == (
        3,
        last,
        ["2.weight", "2.bias"],
    )
    assert next(iter(nn.Sequential({"in": first}).state_dict())) == "in.weight"
    heads = nn.ModuleDict({"a": nn.ModuleList([first, last])})
    assert list(heads.state_dict())[-1] == "a.1.bias"
    with pytest.raises(TypeError, match=r"ReLU\(\)"):
        nn.Sequential(first, nn.ReLU)
    with pytest.raises(IndexError, match="no module 3"):
        model[3]


def test_a_named_layer_is_an_attribute_of_its_container():
    model = nn.Sequential({"body": nn.Linear(2, 3), "head": nn.Linear(3, 1)})
    model.head = nn.Linear(3, 4)
    model.add_module("squash", nn.Sigmoid())
    assert list(model) == [model.body, model.head, model.squash]
    assert model(X).shape == (3, 4)
    assert_array_equal(copy.deepcopy(model)(X).data, model(X).data)
    with pytest.raises(AttributeError, match="haed"):
        _ = model.haed
    with pytest.raises(KeyError, match="haed"):
        model["haed"] = nn.Identity()


def test_inserting_and_deleting_renumber_the_rest():
    first, middle, last = (nn.Linear(1, 1, bias=False) for _ in range(3))
    layers = nn.ModuleList([first])
    layers += [last]
    assert layers.insert(1, middle).named_children() == [("0", first), ("1", middle), ("2", last)]
    del layers[0]
    assert layers.named_children() == [("0", middle), ("1", last)]


def test_parameter_containers():
    net, kept = nn.Module(), nn.Parameter(1.0)
    net.listed = nn.ParameterList([kept, [2.0, 3.0]])
    net.named = nn.ParameterDict({"scale": tn.ones(2)})
    assert list(dict(net.named_parameters())) == ["listed.0", "listed.1", "named.scale"]
    assert net.listed[:1].parameters()[0] is kept and net.named.scale.requires_grad


@pytest.mark.parametrize("persistent", [True, False])
def test_a_buffer_that_is_none_for_a_while_is_still_a_buffer(persistent):
    net = nn.Module()
    net.register_buffer("mean", None, persistent)
    for value in ([1.0], [2.0, 3.0]):
        assert net.mean is None and not net.buffers()
        net.mean = Tensor(value)
        assert [buffer.tolist() for buffer in net.buffers()] == [value]
        assert ("mean" in net.state_dict()) == persistent
        net.mean = None


def test_a_buffer_never_drops_a_gradient():
    net = Net()
    with pytest.raises(TypeError, match=r"scratch.*detach"):
        net.scratch = net.scratch + net.scale
    with pytest.raises(TypeError, match="detach"):
        net.scratch += net.scale


def test_a_buffer_is_updated_through_any_name():
    net = nn.Module()
    net.counts = [nn.Buffer([1.0, 2.0])]
    net.counts[0] += 3
    for buffer in net.buffers():
        buffer -= [1, 0]
        buffer *= Tensor(2)
        buffer **= 2
        buffer /= 4
    assert values(net) == {"counts.0": [9, 25]}


def test_pytorchs_spellings():
    net = nn.Module()
    net.register_parameter("w", nn.Parameter([1.0]))
    net.register_parameter("b", None)
    net.add_module("inner", nn.Linear(1, 1, bias=False))
    assert [p.dtype for p in net.to("cpu").float().parameters()] == [np.float32] * 2
    assert next(net.parameters()) is net.w and next(nn.ReLU().parameters(), None) is None
    assert net.double().w.dtype == np.float64
    net.w.sum().backward()
    net.zero_grad(set_to_none=False)
    assert (net.w.grad.tolist(), net.inner.weight.grad) == ([0], None)
    assert nn.L1Loss()(input=[1.0], target=[3.0]).item() == 2
    with pytest.raises(ValueError, match=r"device.*'cpu'"):
        net.to("cuda:0")
    with pytest.raises(TypeError, match=r"nn\.Parameter"):
        net.register_parameter("c", tn.ones(1))


class Holder(nn.Module):
    def __init__(self, wrap):
        self.body = wrap(nn.Sequential(nn.Linear(2, 3), nn.Dropout(0.5)))

    def forward(self, x):
        return self.body(x)


@pytest.mark.parametrize("of", [lambda module: module, lambda module: module.forward])
def test_a_compiled_child_is_found_like_any_other(of):
    pytest.importorskip("llvmlite")
    net, x = Holder(lambda module: tn.jit(of(module))), np.ones((4, 2))
    assert list(net.state_dict()) == list(Holder(lambda module: module).state_dict())
    expected = net.eval()(x).tolist()
    assert expected == [expected[0]] * 4  # so dropout is off
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert twin(x).tolist() == expected
        twin.load_state_dict({key: value * 0 for key, value in net.state_dict().items()})
        assert not twin(x).any()
    assert net(x).tolist() == expected != net.train()(x).tolist()


def test_a_compiled_form_of_what_is_held_already_adds_nothing():
    pytest.importorskip("llvmlite")
    net = Holder(lambda module: module)
    keys = list(net.state_dict())
    net.fast, net.fast_body = tn.jit(net.forward), tn.jit(net.body)
    assert net.children() == [net.body] and list(net.state_dict()) == keys


def test_a_mode_may_come_from_the_class_or_from_an_older_pickle():
    class Off(nn.Dropout):
        training = False

    assert not Off().training and Off().train().training
    assert tn.predict(Off().train(), np.ones((9, 1))).all()
    old = nn.Dropout()
    vars(old)["training"] = False
    assert not pickle.loads(pickle.dumps(old)).training
