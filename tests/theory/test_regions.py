"""Step nets for regions of the plane, against matplotlib's point-in-polygon test."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path
from numpy.testing import assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn.regions import MOST_CORNERS, circle, polygon, union

POINTS = np.random.default_rng(0).uniform(-1, 7, (4000, 2))
SQUARE = [(0, 0), (2, 0), (2, 2), (0, 2)]
TRIANGLES = [(0, 0), (2, 0), (1, 2)], [(3, 3), (4, 6), (6, 3)]
SHAPES = {
    "square": SQUARE,
    "triangle": TRIANGLES[1],
    "arrow": [(0, 0), (6, 3), (0, 6), (2, 3)],
    "closed, repeats": [(0, 0), (1, 0), (1, 0), (4, 0), (4, 2), (2, 2), (2, 4), (0, 4), (0, 0)],
    "comb": [(0, 0), (5, 0), (5, 5), (4, 5), (4, 1), (3, 1), (3, 5), (2, 5), (2, 1), (1, 1), (1, 5),
             (0, 5)],
    "spiral": [(0, 0), (6, 0), (6, 6), (2, 6), (2, 3), (4, 3), (4, 4), (3, 4), (3, 5), (5, 5),
               (5, 1), (1, 1), (1, 6), (0, 6)],
}  # fmt: skip


def inside(net, points=POINTS):
    return net(points).data[:, 0] == 1


def expected(vertices, points=POINTS):
    return Path(np.array(vertices, float)).contains_points(points)


def widths(net):
    return [layer.nout for layer in net.layers]


def star(count, inner):
    angles = np.arange(count) * 2 * np.pi / count
    return 3 + np.c_[np.cos(angles), np.sin(angles)] * np.resize([3, inner], count)[:, None]


@pytest.mark.parametrize("name", SHAPES)
def test_either_winding_from_any_vertex(name):
    vertices = np.array(SHAPES[name])
    for start in range(len(vertices)):
        for way in (1, -1):
            net = polygon(np.roll(vertices, start, 0)[::way])
            assert_array_equal(inside(net), expected(vertices))


@pytest.mark.parametrize("name", SHAPES)
def test_the_outline_is_inside_and_the_cuts_leave_no_cracks(name):
    grid = np.mgrid[-1:7:0.25, -1:7:0.25].reshape(2, -1).T
    angles = np.arange(0.1, 6.3, 0.2)
    near = [expected(SHAPES[name], grid + 1e-6 * np.array([np.cos(t), np.sin(t)])) for t in angles]
    assert_array_equal(inside(polygon(SHAPES[name]), grid), np.any(near, 0))


def untangled(points):
    """A simple polygon through the points: a tour is shortened until no two edges cross."""
    count, improved = len(points), True
    while improved:
        improved = False
        for i, j in zip(*np.triu_indices(count, 2), strict=True):
            a, b, c, d = points[[i, i + 1, j, (j + 1) % count]] @ [1, 1j]
            if abs(a - c) + abs(b - d) < abs(a - b) + abs(c - d) - 1e-12:
                points[i + 1 : j + 1], improved = points[j:i:-1].copy(), True
    return points


@settings(max_examples=50)
@given(st.integers(0, 10**6), st.integers(3, 25), st.sampled_from([1e-200, 1, 1e200]))
def test_random_polygons_of_any_size(seed, count, scale):
    vertices = untangled(np.random.default_rng(seed).uniform(0, 6, (count, 2)))
    assert_array_equal(inside(polygon(vertices * scale), POINTS * scale), expected(vertices))


def test_a_convex_polygon_takes_a_unit_per_edge_and_an_and():
    net = polygon(pd.DataFrame(star(5, 3)))
    assert widths(net) == [5, 1] and {layer.activation for layer in net.layers} == {"step"}
    assert widths(polygon([(0, 0), (1, 0), *SQUARE[1:]])) == [4, 1]
    assert net([3, 3]).tolist() == [1]


def test_many_edges_approach_a_circle():
    distance = np.hypot(*(POINTS - [3, 2]).T)
    errors = []
    for sides in (3, 8, 32, 512):
        found = inside(circle((3, 2), 2.5, sides))
        assert (
            found[distance <= 2.5].all() and not found[distance > 2.5 / np.cos(np.pi / sides)].any()
        )
        errors.append((found != (distance <= 2.5)).sum())
    assert errors[0] > errors[1] > errors[2] > errors[3] == 0


def test_many_edges_approach_another_convex_outline():
    ellipse = (star(MOST_CORNERS + 1, 3) - 3) * [1, 0.5] + 3
    points = POINTS[:500]
    assert_array_equal(inside(polygon(ellipse), points), np.hypot(*((points - 3) / [3, 1.5]).T) < 1)


def test_a_third_layer_joins_two_separate_triangles():
    net = union(*TRIANGLES)
    assert widths(net) == [6, 2, 1]
    assert_array_equal(inside(net), expected(TRIANGLES[0]) | expected(TRIANGLES[1]))
    assert_array_equal(inside(union(TRIANGLES)), inside(net))
    assert_array_equal(inside(union(SQUARE)), expected(SQUARE))


def test_unions_nest_and_overlap():
    disc, comb = circle((5, 5), 1.5), polygon(SHAPES["comb"])
    net = union([union(disc, SHAPES["arrow"]), comb])
    assert_array_equal(inside(net), inside(disc) | expected(SHAPES["arrow"]) | inside(comb))
    assert len(net.layers) == 3


def test_a_large_concave_polygon():
    vertices = star(300, 2)
    assert_array_equal(inside(polygon(vertices)), expected(vertices))


def test_building_draws_no_random_numbers():
    union(circle(), SQUARE)
    draw = tn.rand(()).item()
    tn.seed(0)
    assert draw == tn.rand(()).item()


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (polygon, [SQUARE[:2]], "three or more"),
        (polygon, [np.eye(3)], "three or more"),
        (polygon, [[(0, 0), (1, 1), (np.nan, 0)]], "NaN"),
        (polygon, [[(0, 0), (1, 1), (3, 3)]], "one line"),
        (polygon, [[(1, 1)] * 3], "one line"),
        (polygon, [[(0, 0), (2, 2), (2, 0), (0, 2)]], "crosses"),
        (polygon, [star(5, 3)[[0, 2, 4, 1, 3]]], "crosses"),
        (polygon, [[(0, 0), (4, 0), (4, 2), (2, 0), (0, 2)]], "touches"),
        (polygon, [[(0, 0), (3, 0), (2, 0), (2, 2)]], "touches"),
        (polygon, [SQUARE * 2], "touches"),
        (polygon, [star(MOST_CORNERS + 2, 2)], "may have 2000 corners"),
        (circle, [(0, 0, 0)], "center"),
        (circle, [(0, 0), 0], "radius"),
        (circle, [(0, 0), -1], "radius"),
        (circle, [(0, 0), 1, 2], "sides"),
        (union, [], "at least one"),
        (union, [[]], "at least one"),
        (union, [nn.MLP(2, [3, 1])], "made by polygon"),
        (union, [nn.MLP(2, [3, 2, 1], "step", "step")], "made by polygon"),
    ],
)
def test_what_is_refused(build, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(*arguments)
