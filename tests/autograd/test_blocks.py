"""Ctrl-C at any instruction of a mode block leaves the mode as it was."""

import contextlib
import itertools

import pytest

import tinygrad_nn as tn
from tests.interrupts import interrupt
from tinygrad_nn import nn
from tinygrad_nn.autograd.modes import current_mode, current_scope

MODEL = nn.MLP(2, [2, 1])


def _in_a_block(block):
    with block():
        MODEL([1.0, 2.0])


@pytest.mark.parametrize("every", ["line", "opcode"])
@pytest.mark.parametrize("block", [tn.no_grad, tn.detect_anomaly])
def test_ctrl_c_anywhere_in_a_block(block, every):
    before = current_mode(), current_scope()
    places = itertools.count() if every == "line" else itertools.count(0, 3)
    for at in places:
        if not interrupt(lambda: _in_a_block(block), at, every):
            break
        assert (current_mode(), current_scope()) == before, at
    assert at > 50


def test_a_block_can_be_reused_nested_and_stacked():
    block = tn.no_grad()
    with pytest.raises(KeyError), block, block:
        assert not current_mode().recording
        raise KeyError
    assert current_mode().recording
    with contextlib.ExitStack() as stack:
        stack.enter_context(block)
        assert not current_mode().recording
    assert block(lambda: not current_mode().recording)() and current_mode().recording
