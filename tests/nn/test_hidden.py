"""A layer inside a plain object is an error where it would be passed over, and follows `eval`."""

import argparse
import collections
import copy
import dataclasses
import functools
import logging
import sys
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

X = np.ones((30, 2))


@dataclasses.dataclass(slots=True)
class Slotted:
    layer: object
    unset: int = dataclasses.field(init=False)


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __getattr__(self, name):
        assert name.startswith("__"), "the search ran the object's code"
        raise AttributeError(name)


class Net(nn.Module):
    def __init__(self, parts=None):
        self.head, self.parts = nn.Linear(2, 2), parts

    def forward(self, x):
        return self.head(x)


HIDING = {
    "parts.layer": lambda it: SimpleNamespace(layer=it),
    "parts.0.layer": lambda it: [Slotted(it)],
    "parts.a.b.layer": lambda it: Plain(a={"b": argparse.Namespace(layer=it)}),
    "parts.args.0": lambda it: functools.partial(print, it),
    "parts.data.a": lambda it: collections.UserDict(a=it),
    "parts.a": lambda it: MappingProxyType({"a": it}),
    "parts.c.d.e": lambda it: Plain(rows=[[0] * 99] * 9999, c=Plain(d=Plain(e=it))),
}


@pytest.mark.parametrize("path", HIDING)
@pytest.mark.parametrize("make", [lambda: nn.Linear(2, 2), lambda: nn.Parameter(1.0)])
def test_the_error_names_the_path_and_the_cure(path, make):
    model = nn.Sequential(Net(HIDING[path](make())))
    with pytest.raises(TypeError, match=rf"Net\.{path} is inside.*nn\.Module.*\['parts'\]"):
        model.parameters()


@pytest.mark.parametrize(
    "use",
    [
        nn.Module.state_dict,
        nn.Module.freeze,
        nn.Module.float,
        optim.Adam,
        lambda model: tn.fit(model, X, X, "mse"),
        lambda model: tn.Objective(model, X, X, "mse"),
        lambda model: tn.grad(lambda m: m(X).sum())(model),
    ],
)
def test_nothing_passes_over_it(use):
    with pytest.raises(TypeError, match=r"parts\.__self__"):
        use(Net(nn.Linear(2, 2).forward))


def test_a_compiled_layer_is_found_and_so_is_one_that_a_hidden_layer_hides():
    pytest.importorskip("llvmlite")
    with pytest.raises(TypeError, match=r"parts\.fast"):
        Net(Plain(fast=tn.jit(nn.Linear(2, 2)))).parameters()
    inner = Net().freeze()
    inner.parts = Plain(deep=nn.Linear(2, 2))
    with pytest.raises(TypeError, match=r"parts\.deep"):
        Net(Plain(inner=inner)).parameters()


def test_hidden_statistics_are_not_left_out_of_a_checkpoint():
    model = Net(Plain(norm=nn.BatchNorm1d(2, affine=False)))
    assert len(model.parameters()) == 2
    with pytest.raises(TypeError, match=r"parts\.norm"):
        model.state_dict()


REFERENCES = {
    "config": lambda model: Plain(lr=0.1, act=nn.ReLU(), kind=nn.Linear, mean=tn.ones(2), np=np),
    "logger": lambda model: logging.getLogger("net"),
    "stream": lambda model: sys.stderr,
    "optimizer": lambda model: optim.Adam(nn.Sequential(model, Net()).parameters()),
    "trainer": lambda model: Plain(critic=Net(), nets=[nn.Sequential(model)]),
    "trainer's method": lambda model: Plain(critic=Net(), model=model).__init__,
    "teacher": lambda model: Plain(teacher=nn.BatchNorm1d(2).freeze()),
    "alias": lambda model: Plain(head=model.head, weight=model.head.weight),
}


@pytest.mark.parametrize("refer", REFERENCES.values(), ids=REFERENCES)
def test_a_module_may_refer_to_other_things(refer):
    model = Net()
    model.parts = refer(model)
    assert list(model.state_dict()) == ["head.weight", "head.bias"]
    losses = tn.fit(model, X, X, "mse", epochs=2)["loss"]
    assert losses[1] < losses[0]


def test_a_trainer_in_a_context_excuses_nothing_beside_it():
    model = Net()
    model.parts = Plain(trainer=Plain(model=model, critic=Net()), layer=Net())
    with pytest.raises(TypeError, match=r"parts\.layer"):
        model.parameters()


@pytest.mark.parametrize("names", [["parts"], "parts"])
@pytest.mark.parametrize("hold", [lambda it: it, Slotted])
def test_what_a_module_only_refers_to_is_left_alone(names, hold):
    other = nn.Linear(2, 2)
    model = Net(hold(other))
    model.refers_to, model.part = names, nn.Parameter(1.0)
    assert list(model.eval().state_dict()) == ["part", "head.weight", "head.bias"]
    assert other.training


def test_a_checkpoint_that_lacks_the_hidden_layer_still_loads(tmp_path):
    saved, model = Net(), Net(Plain(layer=Net()))
    tn.save({"model": saved}, tmp_path / "run")
    tn.load(tmp_path / "run", into={"model": model})
    assert model.eval()(X).tolist() == tn.predict(model, X).tolist() == saved(X).tolist()
    assert tn.evaluate(model, X, X, "mse") == tn.evaluate(saved, X, X, "mse")
    assert "head" in tn.draw(model(X).sum()).dot.source


def test_hidden_layers_follow_eval_but_one_in_eval_mode_stays_so():
    drop, teacher = nn.Dropout(0.5), nn.Sequential(nn.Dropout(0.5)).eval()
    model = Net(SimpleNamespace(drop=drop, teacher=teacher))
    assert not drop(X).all()
    assert model.eval().eval().parts.drop(X).all() and drop.training is False
    assert copy.deepcopy(model).train().parts.drop.training
    model.train()
    assert drop.training and not teacher[0].training
    model.eval(), drop.eval(), model.train()
    assert not drop.training


def test_a_compiled_step_sees_the_hidden_layer_s_mode():
    pytest.importorskip("llvmlite")
    model = Net(SimpleNamespace(drop=nn.Dropout(0.5)))

    @tn.jit
    def step(x):
        model.zero_grad()
        return model.parts.drop(x)

    for mode in (True, False, True):
        model.train(mode)
        assert bool(step(X).all()) != mode


def test_the_search_is_bounded():
    def calls(length):
        chain = [[] for _ in range(length)]
        for link, following in zip(chain, chain[1:] + chain[:1], strict=True):
            link.append(following)
        model, events = Net(Plain(chain=chain[0], rows=[Plain(a=1) for _ in range(length)])), []
        earlier = sys.getprofile()
        sys.setprofile(lambda *_: events.append(None))
        try:
            model.parameters()
        finally:
            sys.setprofile(earlier)
            for link in chain:  # WebAssembly's stack is too small to free them from within
                link.clear()
        return len(events)

    assert calls(20_000) <= calls(2_000)


def test_a_block_that_knows_its_parent_is_no_trainer():
    class Block(Plain):
        def __call__(self, x):
            return self.layer(x)

    model = Net()
    model.parts = Block(parent=model, layer=Net())
    with pytest.raises(TypeError, match=r"parts\.layer"):
        model.parameters()


def test_a_trainer_that_every_layer_refers_to_is_read_once():
    class Counted(nn.ModuleList):
        def modules(self):
            walks.append(self)
            return super().modules()

    model, walks = Counted(Net() for _ in range(20)), []
    for layer in model:
        layer.parts = Plain(model=model)
    assert len(model.parameters()) == 40 and len(walks) == 1
