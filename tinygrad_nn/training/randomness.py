"""The library's random state, in the form that checkpoints take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..autograd import ops


class RandomState:
    """Where the library's generator stands. Saving it lets a resumed run draw the same numbers."""

    def state_dict(self) -> dict[str, Any]:
        """PCG64's state and increment, each as a high and a low word, then its spare 32 bits."""
        state = ops.generator().bit_generator.state
        words = [*divmod(state["state"]["state"], 2**64), *divmod(state["state"]["inc"], 2**64)]
        return {"pcg64": np.array([*words, state["has_uint32"], state["uinteger"]], np.uint64)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go back to a state that `state_dict` gave."""
        words = np.asarray(state.get("pcg64", ()))
        if len(state) != 1 or words.shape != (6,) or words.dtype != np.uint64:
            raise ValueError(
                f"a random state is six uint64 words under 'pcg64', but this has {list(state)[:5]}"
            )
        high, low, increment_high, increment_low, has_spare, spare = words.tolist()
        ops.generator().bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": high << 64 | low, "inc": increment_high << 64 | increment_low},
            "has_uint32": has_spare,
            "uinteger": spare,
        }


random_state = RandomState()
