"""Changes to how objects are made up: their classes, their sets of attributes, their parts in C."""

import sys
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.sealing import sealed_at_once  # noqa: F401
from tests.compiler.tools import assert_same, traces

X = tn.Tensor([1.0, 2.0])
START = """
import abc, copy, dataclasses, enum, functools, logging, numbers, operator, random, threading, types
import numpy as np
from tinygrad_nn import nn

class Two:
    v = 2
    def get(self): return 2
class Three:
    v = 3
    def get(self): return 3
class Child(Two):
    spare = 0
class Abstract(abc.ABC): pass
class Size(enum.Enum):
    SMALL = 1
def annotated(a: 2): pass

Size.SMALL.v = 2
child, layer, net = Child(), nn.Tanh(), nn.Sequential(nn.Tanh())
space = types.SimpleNamespace(spare=0)
child.spare = layer.spare = 0
whole, error, rng = np.ones(4), ValueError(), np.random.default_rng(0)
part, error.__cause__, python_rng = whole[:2], ValueError(2), random.Random(0)
log, lock = logging.Logger("own", 10), threading.Lock()
parts, errors, bound = [part], [error], functools.partial(float, 2)
class Shown:
    v = property(lambda self: 2)
    static = staticmethod(lambda: 2)
    method = functools.partialmethod(lambda self, v: v, 2)
@dataclasses.dataclass
class Record:
    v: int = 2
    more: list[int] = dataclasses.field(default_factory=list)
shown, cut, kind = Shown(), slice([2]), np.dtype([("a", "f8"), ("b", "f8")])
cuts, table, nested = [cut], np.array([(2, 3)], kind), np.dtype([("inner", kind)])
tables, named = [table], [annotated, Two]
tensors, holder = [nn.Parameter(1.0, name="w")], nn.BatchNorm1d(2)
"""
# What the step reads, and the change that it must see.
CHANGES = [
    ("child.get()", "Child.__bases__ = (Three,)"),
    ("Child.v", "Child.__bases__ = (Three,)"),
    ("Child().v", "Child.__bases__ = (Three,)"),
    ("layer(x)", "layer.__class__ = nn.Sigmoid"),
    ("net(x)", "net[0].__class__ = nn.Sigmoid"),
    ("child.get()", "child.__dict__ = {'get': lambda: 3}"),
    ("layer(x)", "layer.__dict__ = {**vars(layer), 'forward': abs}"),
    ("child.get()", "del child.spare; child.get = lambda: 3"),
    ("layer(x)", "del layer.spare; layer.forward = abs"),
    ("getattr(child, 'new', 2)", "del child.spare; child.new = 3"),
    ("getattr(space, 'new', 2)", "vars(space).popitem(); space.new = 3"),
    ("Child.v", "del Child.spare; Child.v = 3"),
    ("child.get()", "del Child.spare; Child.get = Three.get"),
    ("2 + isinstance(child, Abstract)", "Abstract.register(Two)"),
    ("2 + issubclass(Child, numbers.Number)", "numbers.Number.register(Child)"),
    ("Size(1).v", "Size.SMALL.v = 3"),
    ("Size.__members__['SMALL'].v", "Size.SMALL.v = 3"),
    ("copy.copy(python_rng).random()", "python_rng.random()"),
    ("annotated.__annotations__['a']", "annotated.__annotations__['a'] = 3"),
    ("float(part.base[3])", "whole[3] = 5"),
    ("2 + whole.flags.writeable", "whole.flags.writeable = False"),
    ("error.__cause__.args[0]", "error.__cause__ = ValueError(3)"),
    ("sum(float(a.base[3]) for a in parts)", "whole[3] = 5"),
    ("float(max(map(operator.attrgetter('base'), parts))[3])", "whole[3] = 5"),
    ("sum(float(getattr(a, 'BASE'.lower())[3]) for a in parts)", "whole[3] = 5"),
    ("sum(len(f.__name__) for f in named)", "annotated.__name__ = 'f'"),
    ("sum(len(getattr(f, '__NAME__'.lower())) for f in named)", "Two.__name__ = 'Other'"),
    ("sum(len(t.name) for t in tensors)", "tensors[0].name = 'longer'"),
    ("sum(t.dtype.itemsize for t in holder.buffers())", "holder.float()"),
    ("sum(2 + a.flags.writeable for a in parts)", "part.flags.writeable = False"),
    ("sum(e.__cause__.args[0] for e in errors)", "error.__cause__ = ValueError(3)"),
    ("sum(e.__cause__.args[0] for e in errors)", "error.__cause__.args = (3,)"),
    (
        "sum(getattr(e, '__CAUSE__'.lower()).args[0] for e in errors)",
        "error.__cause__ = ValueError(3)",
    ),
    ("sum(2 + (e.__context__ is None) for e in errors)", "error.__context__ = KeyError()"),
    ("bound()", "bound.__setstate__((float, (3,), {}, None))"),
    ("bound()", "bound.__setstate__((np.exp, bound.args, bound.keywords, None))"),
    ("getattr(shown, 'v')", "Shown.v.__init__(lambda self: 3)"),
    # Python's own cache of a getter lasts until the class is written to.
    ("Shown().v", "Shown.v.__init__(lambda self: 3); Shown.v = Shown.v"),
    ("shown.static()", "vars(Shown)['static'].__init__(lambda: 3)"),
    ("shown.method()", "vars(Shown)['method'].args = (3,)"),
    ("dataclasses.fields(Record)[0].default", "dataclasses.fields(Record)[0].default = 3"),
    ("dataclasses.fields(Record())[0].default", "dataclasses.fields(Record)[0].default = 3"),
    ("Record.__dataclass_fields__['v'].default", "dataclasses.fields(Record)[0].default = 3"),
    ("2 + kind.names.index('a')", "kind.names = 'b', 'a'"),
    ("2 + nested['inner'].names.index('a')", "kind.names = 'b', 'a'"),
    ("2 + table.dtype.names.index('a')", "table.dtype.names = 'b', 'a'"),
    ("sum(float(t['a'][0]) for t in tables)", "table.dtype.names = 'b', 'a'"),
    ("cut.stop[0]", "cut.stop[0] = 3"),
    ("sum(c.stop[0] for c in cuts)", "cut.stop[0] = 3"),
    ("rng.bit_generator.state['state']['state'] % 97", "rng.random()"),
    ("python_rng.getstate()[1][-1]", "python_rng.random()"),
    ("log.getEffectiveLevel()", "log.setLevel(20)"),
]


@pytest.fixture
def scope(monkeypatch):
    monkeypatch.setitem(sys.modules, "script", script := types.ModuleType("script"))
    exec(START, vars(script))
    return vars(script)


@pytest.mark.parametrize(("read", "change"), CHANGES)
def test_a_change_is_seen(scope, read, change):
    step = eval(f"lambda x: x * ({read})", scope)
    compiled, before = tn.jit(step), step(X)
    for _ in range(2):
        assert_same(compiled(X), before)
    assert traces(compiled) == 1
    exec(change, scope)
    assert not np.allclose(step(X), before)
    assert_same(compiled(X), step(X))


def test_a_field_that_no_loose_array_is_asked_for_is_not_guarded():
    rows, blocks = [np.ones((2**17, 2))[0]], [types.SimpleNamespace(base=abs)]
    settings = types.SimpleNamespace(base=2)
    step = tn.jit(lambda x: sum(b.base(x) * settings.base * sum(rows) for b in blocks))
    assert step(X).tolist() == [2, 4]


def test_an_attribute_that_another_instance_has_had(scope):
    exec("other = Child(); other.get = None; child = Child(); child.spare = 0", scope)
    compiled = tn.jit(eval("lambda x: x * child.get()", scope))
    assert compiled(X).tolist() == [2, 4]
    exec("del child.spare; child.get = lambda: 3", scope)
    assert compiled(X).tolist() == [3, 6]


@pytest.mark.parametrize("read", ["len(Two.__subclasses__())", "lock.locked()"])
def test_what_no_guard_can_read_is_refused(scope, read):
    with pytest.raises(tn.JitError, match="would run once"):
        tn.jit(eval(f"lambda x: x * {read}", scope))(X)
