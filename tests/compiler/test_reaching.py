"""One number, kept in a nest of holders and read by some route. A change to it is never missed."""

# ruff: noqa: F401 (the routes are text, and use these modules)
import argparse
import collections
import contextvars
import copy
import ctypes
import dataclasses
import functools
import importlib
import inspect
import itertools
import json
import logging
import math
import operator
import os
import pickle
import pprint
import queue
import random
import string
import sys
import threading
import time
import types
import weakref

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tests.compiler.sealing import sealed_at_once
from tests.compiler.tools import assert_same, traces
from tinygrad_nn import nn, optim

X = np.array([1.0, 2.0])


class Plain:
    def __init__(self, v):
        self.v = v

    def get(self):
        return self.v

    @property
    def shown(self):
        return self.v


@dataclasses.dataclass
class Record:
    v: object


@dataclasses.dataclass(slots=True)
class Slotted:
    v: object


class Net(nn.Module):
    def __init__(self, v):
        self.v = v


class Number(float):
    pass


def _with_attribute(make):
    def made(v):
        holder = make()
        holder.v = v
        return holder

    return made


def by_keyword(h):
    match h:
        case object(v=v):
            return v


def by_position(h):
    match h:
        case Record(v):
            return v


def by_key(h):
    match h:
        case {"v": v}:
            return v


def by_index(h):
    match h:
        case [v]:
            return v


def by_alias(h):
    other = h
    return other.v


def by_rebinding(h):
    h = h.v
    return h


def by_generator(h):
    yield h.v


def by_stars(*args, **kwargs):
    return (args[0] if args else kwargs["h"]).v


def by_walrus(h):
    return [other := h, other.v][1]


def by_eval(h):
    return eval("h.v")


def by_locals(h):
    return locals()["h"].v


fetch, NAME, KEPT = getattr, "v", []
ATTRIBUTE = [
    "{}.v", "getattr({}, 'v')", "getattr({}, NAME)", "getattr({}, NAME.lower())", "fetch({}, 'v')",
    "[fetch][0]({}, 'v')", "operator.attrgetter('v')({})", "next(map(getattr, [{}], 'v'))",
    "functools.partial(getattr, {})('v')", "functools.reduce(getattr, 'v', {})", "by_keyword({})",
    "by_alias({})", "by_rebinding({})", "next(by_generator({}))", "by_stars({})", "by_stars(h={})",
    "by_locals({})", "by_eval({})", "[h.v for h in [{}]][0]", "(lambda h: lambda: h.v)({})()",
    "eval('h.v', dict(h={}))", "({} if NAME else None).v", "by_walrus({})",
    "string.Formatter().get_field('0.v', [{}], None)[0]", "getattr(*[{}, 'v'])",
]  # fmt: skip
OWN = [
    *ATTRIBUTE, "vars({})['v']", "{}.__dict__['v']", "{}.__getattribute__('v')",
    "dict(inspect.getmembers({}))['v']",
]  # fmt: skip
COPIED = [
    *OWN,
    "copy.copy({}).v",
    "{}.__reduce_ex__(2)[2]['v']",
    "object.__getattribute__({}, 'v')",
]
KEY = [
    "{}['v']", "{}[NAME]", "{}[NAME.lower()]", "{}.get('v')", "by_key({})", "[*{}.values()][0]",
    "dict(**{})['v']", "operator.itemgetter('v')({})", "{}.copy()['v']",
]  # fmt: skip
INDEX = ["{}[0]", "{}[-1]", "[*{}][0]", "by_index({})", "next(iter({}))", "next(reversed({}))"]


def _closure(v):
    return lambda: v


def _variable(v):
    variable = contextvars.ContextVar("v")
    variable.set(v)
    return variable


def _weak(wrap):
    return lambda v: KEPT.append(Plain(v)) or wrap(KEPT[-1])


def _set(h, v):
    h.v = v


def _put(key):
    return lambda h, v: operator.setitem(h, key, v)


# How to make each holder, how to put another value in it, and the ways to read it.
HOLDERS = {
    "plain": (Plain, _set, [*COPIED, "{}.get()", "{}.shown", "Plain.get({})"]),
    "dataclass": (Record, _set, [*COPIED, "by_position({})", "dataclasses.replace({}).v"]),
    "slots": (Slotted, _set, [*ATTRIBUTE, "copy.copy({}).v"]),
    "module of a net": (Net, _set, COPIED),
    "namespace": (lambda v: types.SimpleNamespace(v=v), _set, COPIED),
    "arguments": (lambda v: argparse.Namespace(v=v), _set, COPIED),
    "module": (_with_attribute(lambda: types.ModuleType("settings")), _set, OWN),
    "function": (_with_attribute(lambda: lambda: 0), _set, OWN[:-1]),
    "parameter": (_with_attribute(lambda: nn.Parameter(0.0)), _set, OWN[:-1]),
    "thread local": (_with_attribute(threading.local), _set, OWN),
    "number": (_with_attribute(Number), _set, OWN),
    "class": (lambda v: type("Kind", (), {"v": v}), _set, [*ATTRIBUTE, "vars({})['v']", "{}().v"]),
    "instance": (lambda v: type("Kind", (), {"v": v})(), lambda h, v: _set(type(h), v), ATTRIBUTE),
    "proxy": (_weak(weakref.proxy), _set, ATTRIBUTE),
    "reference": (_weak(weakref.ref), lambda h, v: _set(h(), v), ["{}().v"]),
    "method": (lambda v: Plain(v).get, lambda h, v: _set(h.__self__, v), ["{}()", "{}.__self__.v"]),
    "dict": (lambda v: {"v": v}, _put("v"), KEY),
    "ordered": (lambda v: collections.OrderedDict(v=v), _put("v"), KEY),
    "user dict": (lambda v: collections.UserDict(v=v), _put("v"), KEY),
    "chain": (lambda v: collections.ChainMap({"v": v}), _put("v"), KEY),
    "list": (lambda v: [v], _put(0), INDEX),
    "deque": (lambda v: collections.deque([v]), _put(0), INDEX),
    "tuple": (lambda v: ([v],), lambda h, v: _put(0)(h[0], v), [f"{r}[0]" for r in INDEX]),
    "variable": (_variable, lambda h, v: h.set(v), ["{}.get()"]),
    "closure": (
        _closure,
        lambda h, v: setattr(h.__closure__[0], "cell_contents", v),
        ["{}()", "{}.__closure__[0].cell_contents"],
    ),
    "default": (
        lambda v: lambda *, v=v: v,
        lambda h, v: _put("v")(h.__kwdefaults__, v),
        ["{}()", "{}.__kwdefaults__['v']"],
    ),
    "partial": (
        lambda v: functools.partial(dict, v=v),
        lambda h, v: _put("v")(h.keywords, v),
        ["{}()['v']", "{}.keywords['v']"],
    ),
}
# These only work on the number itself.
INNERMOST = {
    "text": (Plain, _set, ["float('{{0.v}}'.format({}))", "float(('{{0.%s}}' % NAME).format({}))"]),
    "repr": (
        lambda v: types.SimpleNamespace(v=v),
        _set,
        [
            "float(repr({})[12:-1])", "float((lambda h: f'{{h}}')({})[12:-1])",
            "(3 - ({} == types.SimpleNamespace(v=2.0)))",
        ],
    ),
    "serial": (
        Record,
        _set,
        [
            "pickle.loads(pickle.dumps({})).v", "dataclasses.astuple({})[0]",
            "float(str({})[9:-1])",
            "json.loads(json.dumps({}, default=vars))['v']", "float(pprint.pformat({})[9:-1])",
        ],
    ),
    "array": (lambda v: np.array([v]), _put(0), ["float({}[0])", "float(np.sum({}))"]),
    "series": (lambda v: pd.Series([v]), _put(0), ["float({}[0])", "float({}.sum())"]),
    "c": (ctypes.c_double, lambda h, v: setattr(h, "value", v), ["{}.value"]),
    "error": (ValueError, lambda h, v: setattr(h, "args", (v,)), ["{}.args[0]"]),
    "factory": (
        lambda v: collections.defaultdict(_closure(v)),
        lambda h, v: setattr(h, "default_factory", _closure(v)),
        ["{}.copy()[0]"],
    ),
}  # fmt: skip
STARTS = {
    "global": "def step(x): return x * {}",
    "closure": "step = (lambda root: lambda x: x * {})(root); del root",
    "default": "def step(x, root=root): return x * {}\ndel root",
    "helper": "def read(root): return {}\ndef step(x): return x * read(root)",
    "method": "class Owner:\n def step(self, x):\n  root = self.root\n  return x * {}\n"
    "owner = Owner(); owner.root = root; step = owner.step; del root, owner",
}


def _check(start, layers):
    """`layers` are holders with their routes, from the inside out."""

    def nest(value, layers):
        holders = []
        for (make, _, _), _ in layers:
            holders.append(value := make(value))
        return value, holders

    root, holders = nest(2.0, layers)
    text = functools.reduce(lambda inner, layer: layer[1].format(inner), layers[::-1], "root")
    scope = {**globals(), "root": root}
    exec(STARTS[start].format(text), scope)
    compiled = tn.jit(scope["step"])
    assert compiled(X).tolist() == compiled(X).tolist() == [2, 4], text
    text += f" from {start}, in {[type(holder).__name__ for holder in holders]}"
    for depth, (((_, put, _), _), holder) in enumerate(zip(layers, holders, strict=True)):
        put(holder, nest(3.0 + depth, layers[:depth])[0])
        assert compiled(X).tolist() == scope["step"](X).tolist() != [2, 4], text
    settled = [compiled(X), compiled(X), traces(compiled)][-1]
    compiled(X)
    assert traces(compiled) == settled, text


@pytest.mark.parametrize("kind", HOLDERS | INNERMOST)
def test_each_route_into_each_holder(kind):
    holder = (HOLDERS | INNERMOST)[kind]
    for route, start in itertools.product(holder[2], STARTS):
        _check(start, [(holder, route)])


@pytest.mark.filterwarnings("ignore::tinygrad_nn.compiler.RetraceWarning")
@pytest.mark.parametrize("seed", range(10))
def test_nests_of_holders(seed):
    pick = random.Random(seed).choice
    outer = [holder for kind, holder in HOLDERS.items() if kind not in ("class", "instance")]
    for _ in range(25):
        holders = [pick([*HOLDERS.values(), *INNERMOST.values()]), pick(outer), pick(outer)]
        _check(pick([*STARTS]), [(holder, pick(holder[2])) for holder in holders])


def _imported(x):
    from the_settings import v

    return x * v


def _swapped(x, pair):
    kept, pair.v = pair.v, pair.other
    scale = vars(pair.v)["v"]
    pair.v = kept
    return x * scale


@pytest.mark.parametrize(
    "step",
    [
        _imported,
        lambda x: x * sys.modules["the_settings"].v,
        lambda x: x * importlib.import_module("the_settings").v,
        lambda x: x * np.the_settings.v,
        lambda x: x * the_settings.v,  # noqa: F821
        lambda x: x * np.frompyfunc(lambda _: math.the_settings.v, 1, 1)(0),
        lambda x: _swapped(x, math.pair),
    ],
)
def test_state_that_is_found_through_other_modules(step, monkeypatch):
    settings = types.ModuleType("the_settings")
    settings.v, pair = 2.0, Plain(Plain(1.0))
    pair.other = settings
    monkeypatch.setitem(sys.modules, "the_settings", settings)
    for module in (np, math, sys.modules["builtins"]):
        monkeypatch.setattr(module, "the_settings", settings, raising=False)
    monkeypatch.setattr(math, "pair", pair, raising=False)
    compiled = tn.jit(step)
    for settings.v in (2.0, 2.0, 3.0):
        assert_same(compiled(X), X * settings.v)
    assert traces(compiled) == 2


def test_a_context_variable_that_the_library_reads_or_the_step_sets():
    scale = contextvars.ContextVar("scale", default=2.0)
    layer = eval("lambda x: x * read()", {"__name__": "tinygrad_nn.nn.new", "read": scale.get})
    compiled, setter = tn.jit(layer), tn.jit(lambda: scale.set(5.0) and None)
    assert compiled(X).tolist() == [2, 4]
    for _ in range(2):
        scale.set(3.0)
        assert compiled(X).tolist() == [3, 6]
        setter()
        assert compiled(X).tolist() == [5, 10]


LARGE = np.ones((2**17, 2))
CONFIG = {"scale": 2.0, "data": LARGE, "log": [], "inner": {"data": LARGE, "shift": 1}}


class Annotated:
    data: np.ndarray = LARGE
    log: list = CONFIG["log"]
    scale: float = 2.0

    def __call__(self, x):
        return x * self.scale


class Trainer:
    def __init__(self):
        self.data, self.log, self.model = LARGE, CONFIG["log"], nn.Linear(2, 1)
        self.batches, self.config = iter([]), CONFIG

    def decay(self):
        for p in self.model.parameters():
            p.data = p.data * 0.5

    def step(self, x):
        self.decay()
        return self.model(x) * self.config["scale"] / len(self.data)


class NetWithData(nn.Linear):
    def __init__(self):
        super().__init__(2, 1)
        self.data, self.opt = LARGE, optim.SGD(self.parameters(), 0.1)

    def step(self, x):
        self(x).sum().backward()
        self.opt.step()
        for p in self.parameters():
            p.data = p.data * 0.5
        self.zero_grad()


def _scale_of(config, key):
    return config[key]


@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda x: x * CONFIG["scale"] + CONFIG["inner"]["shift"],
        lambda: lambda x: x * CONFIG.get("scale") * CONFIG.get("other", 1) * ("data" in CONFIG),
        lambda: lambda x: x * _scale_of(CONFIG, "scale"),
        lambda: lambda x: x / len(LARGE) / LARGE.shape[1] / CONFIG["data"].size,
        lambda: Annotated(),
        lambda: Trainer().step,
        lambda: NetWithData().step,
    ],
)
def test_state_that_is_never_read_may_be_large_or_growing(make):
    compiled = tn.jit(make())
    for k in range(3):
        compiled(X)
        CONFIG["log"].append(k)
        CONFIG[f"note {len(CONFIG)}"] = k
    assert traces(compiled) == 1


def test_a_large_array_that_is_read_after_all_is_refused():
    nets = [NetWithData()]
    with pytest.raises(tn.JitError, match=r"(?s)raw array.*net\.data\[0\]"):
        tn.jit(lambda x: [x * net.data[0] for net in nets])(X)
    assert "data" not in vars(NetWithData) and nets[0].data is LARGE


def test_a_length_a_shape_and_a_missing_key_are_watched():
    items, data, config = [1], np.ones(4), {}
    compiled = tn.jit(lambda x: x * len(items) * data.shape[0] * config.get("scale", 1))
    changes = [lambda: items.append(1), lambda: data.resize(5, refcheck=False), config.update]
    for change, scale in zip(changes, (8, 10, 10), strict=True):
        compiled(X), change()
        assert_same(compiled(X), X * scale)
    config["scale"] = 2
    assert_same(compiled(X), X * 20)


SAY, QUEUE = functools.partial(print, flush=True), queue.SimpleQueue()
C_FUNCTION = ctypes.pythonapi.PyThread_get_thread_ident
REFUSED = {
    "new partial": lambda: functools.partial(print, flush=True)("hi"),
    "old partial": lambda: SAY("hi"),
    "map": lambda: list(map(print, "hi")),
    "stars": lambda: print(*["hi"]),
    "clock in a list": lambda: next(iter(time.time, 0)),
    "pprint": lambda: pprint.pprint("hi"),
    "c function": lambda: C_FUNCTION(),
    "c state": lambda: QUEUE.qsize(),
    "frame": lambda: sys._getframe().f_globals["NAME"],
    "system call": lambda: os.times(),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_goes_through_c_is_refused_before_it_happens(kind, capsys):
    line = REFUSED[kind].__code__.co_firstlineno
    with pytest.raises(tn.JitError, match=rf"test_reaching\.py, line {line}:"):
        tn.jit(REFUSED[kind])()
    assert capsys.readouterr().out == "" and SAY.func is print


def test_output_that_is_switched_off_compiles_until_it_is_switched_on():
    run, log = argparse.Namespace(verbose=False), logging.getLogger("switched")

    @tn.jit
    def step(x):
        if run.verbose:
            SAY(f"{x.shape} at {time.time():.1f}")
            print("and", x.shape if x.ndim else 0)
        log.debug("step")
        return x * 2

    log.setLevel(logging.INFO)
    assert step(X).tolist() == step(X).tolist() and traces(step) == 1
    log.setLevel(logging.DEBUG)
    with pytest.raises(tn.JitError, match="logging"):
        step(X)
    run.verbose = True
    with pytest.raises(tn.JitError, match="would run once"):
        step(X)
