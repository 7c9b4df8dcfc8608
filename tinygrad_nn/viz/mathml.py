"""Formulas as MathML, which a browser sets by itself.

A template is written much as it is read: "{δ} = (∂ C)/(∂ z^[2])". ^ and ** raise, _ lowers and /
makes a fraction; each drops the round brackets about its parts. "Words" go in quotes. Each {field}
is a piece of MathML, so a user's text is never read as a template.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..autograd.ops import Array
from . import text

WHOLE = 6  # a side of a matrix is written in full up to this length
HADAMARD = "⊙ multiplies element by element."
SUM = '<munder><mo movablelimits="false">∑</mo><mi>j</mi></munder>'
_TOKEN = re.compile(r'\{\w+\}|"[^"]*"|\d+(?:\.\d+)?|[A-Za-z]+|\*\*|\+=|\S')
_RAISED = {"²": "<mn>2</mn>", "ᵀ": '<mi mathvariant="normal">T</mi>'}
_CLOSING = {"(": ")", "[": "]"}
_RELATIONS, _SIGNS = ("=", "+="), ("+", "−", "×", "⊙", "·")
_THIN = '<mspace width="0.17em"></mspace>'


class _Atom(NamedTuple):
    whole: str
    bare: str  # without its round brackets
    sign: str = ""


def formula(template: str, *fields: str, **named: str) -> str:
    """`template` as one piece of MathML."""
    return _row(_read(template, fields, named))


def equation(template: str, *fields: str, **named: str) -> str:
    """`template` as a line of a page. Browsers do not wrap MathML, so it is cut at its signs."""
    sides: list[list[list[_Atom]]] = [[[]]]
    for atom in _read(template, fields, named):
        last = sides[-1][-1]
        if atom.sign in _RELATIONS:
            sides.append([[]])
        elif last and not last[-1].sign and atom.sign in _SIGNS:
            sides[-1].append([])
        sides[-1][-1].append(atom)
    return "".join(
        "<span>" + "".join(f"<math>{_row(piece)}</math>" for piece in side) + "</span>"
        for side in sides
    )


def name(words: str) -> str:
    """A user's name for something. One that looks like a formula gets brackets."""
    written = f"<mi>{html.escape(words)}</mi>"
    return written if text.is_one_term(words) else formula("({0})", written)


def words(phrase: str) -> str:
    """Plain text within a formula. A sign beside an <mtext> would lose its spacing."""
    return f'<mi mathvariant="normal">{html.escape(phrase)}</mi>'


def number(value: Array, attributes: str = "") -> str:
    """A number, with a true minus sign."""
    return f"<mn{attributes}>{text.number(value).replace('-', '−')}</mn>"


def matrix(shape: Sequence[int], entry: Callable[..., str], tallest: int = WHOLE) -> str:
    """A column or a matrix of `entry(*index)`. A large one shows its corners and its size."""
    rows, columns = (*shape, 1)[:2]
    down, across = ends(rows, tallest), ends(columns, WHOLE)

    def written(j: int | None, k: int | None) -> str:
        if j is None or k is None:
            return f"<mtext>{'⋯' if j is not None else '⋮' if k is not None else '⋱'}</mtext>"
        return entry(*(j, k)[: len(shape)])

    table = _table([[written(j, k) for k in across] for j in down])
    if None not in (*down, *across):
        return table
    return f"<munder>{table}{words(f'{rows} × {columns}')}</munder>"


def ends(length: int, most: int) -> list[int | None]:
    """The places along one side of a matrix that are written. None stands for the rest."""
    return text.shown(length, most if length <= most else min(most, 4))


def array(value: Array, as_row: bool = False) -> str:
    """A value of any shape. A vector is a column, unless `as_row`."""
    if not np.ndim(value):
        return number(value)
    if np.ndim(value) > 2 or not np.size(value):
        lines = [f"shape {np.shape(value)}", *text.numbers(value)]
        return _table([[words(line)] for line in lines])
    table = np.atleast_2d(value) if as_row else np.asarray(value)
    return matrix(table.shape, lambda *index: number(table[index]))


def factor(value: Array, as_row: bool = False) -> str:
    """A value as one term of a formula: a negative or complex number gets brackets."""
    written = array(value, as_row)
    is_plain = np.ndim(value) or text.is_one_term(text.number(value))
    return written if is_plain else formula("({0})", written)


def _table(rows: list[list[str]]) -> str:
    body = "".join(f"<mtr><mtd>{'</mtd><mtd>'.join(row)}</mtd></mtr>" for row in rows)
    return f"<mtable>{body}</mtable>"


def _row(atoms: Sequence[_Atom]) -> str:
    return atoms[0].whole if len(atoms) == 1 else f"<mrow>{''.join(a.whole for a in atoms)}</mrow>"


def _read(template: str, fields: Sequence[str], named: Mapping[str, str]) -> list[_Atom]:
    known = {str(place): field for place, field in enumerate(fields)} | dict(named)
    return _atoms(iter(_TOKEN.findall(template.replace("**", "^"))), known, None)


def _atoms(tokens: Iterator[str], fields: Mapping[str, str], end: str | None) -> list[_Atom]:
    """The parts of a formula up to the bracket `end`."""
    atoms: list[_Atom] = []
    for token in tokens:
        if token == end:
            break
        if token in _CLOSING:
            inner = _row(_atoms(tokens, fields, _CLOSING[token]))
            grows = str("<mtable" in inner or "<mfrac" in inner).lower()
            left, right = (f'<mo stretchy="{grows}">{b}</mo>' for b in (token, _CLOSING[token]))
            whole = f"<mrow>{left}{inner}{right}</mrow>"
            atoms.append(_Atom(whole, inner if token == "(" else whole))
        elif token in _RAISED:
            atoms += [_Atom("", "", "^"), _Atom(_RAISED[token], _RAISED[token])]
        else:
            atoms.append(_atom(token, fields, follows_term=bool(atoms) and not atoms[-1].sign))
    return _joined(_joined(atoms, {"^": "msup", "_": "msub"}), {"/": "mfrac"})


def _atom(token: str, fields: Mapping[str, str], follows_term: bool) -> _Atom:
    if token[0] == "{":
        written = fields[token[1:-1]]
    elif token[0] == '"':
        written = words(f"\xa0{token[1:-1]}" if follows_term else token[1:-1])
    elif token[0].isdigit():
        written = f"<mn>{token}</mn>"
    elif token in "Σ∑":
        written = '<mo largeop="false">∑</mo>'
    elif token in ("ln", "log"):
        written = f"<mrow>{_THIN}<mi>{token}</mi>{_THIN}</mrow>"
    elif token.isalpha() or token in "∂∇⋯":
        written = f"<mi>{token}</mi>"
    elif token in "′|":
        written = f'<mo stretchy="false" lspace="0" rspace="0">{token}</mo>'
    else:
        # At the start of a piece a browser would take any sign for a prefix, and set it tight.
        room = ' lspace="0.25em" rspace="0.25em"' * (follows_term and token != ",")
        return _Atom(f"<mo{room}>{html.escape(token)}</mo>", "", token)
    return _Atom(written, written)


def _joined(atoms: list[_Atom], tags: Mapping[str, str]) -> list[_Atom]:
    """`atoms`, with each of the signs in `tags` joined to its two neighbours."""
    done: list[_Atom] = []
    for atom in atoms:
        if done and done[-1].sign in tags:
            tag, left = tags[done.pop().sign], done.pop()
            first = left.bare if tag == "mfrac" else left.whole
            if tag == "msub" and first.startswith("<msup>"):  # one script above the other
                base, _, raised = first[6:-7].partition("</mi>")
                written = f"<msubsup>{base}</mi>{atom.bare}{raised}</msubsup>"
            else:
                written = f"<{tag}>{first}{atom.bare}</{tag}>"
            atom = _Atom(written, written)
        done.append(atom)
    return done
