"""NumPy's random generators, by their state."""

from typing import Any

import numpy as np

from isomorph.structure._engine import Layout
from isomorph.structure.classes.standard import opaque

_LARGEST_POOL = 1 << 10  # Mixing a pool takes the square of its size.


def _check(state: Any) -> Any:
    """NumPy does not check these positions, and would read outside its buffers."""
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the state of a generator has a position outside its buffer")
    return state


def _rebuild_bits(cls: Any, /, state: Any, seed_seq: Any) -> object:
    bits = cls(seed_seq or 0)
    bits.state = _check(state)
    return bits


def _rebuild_seed(cls: Any, /, entropy: Any, **fields: Any) -> object:
    if fields["pool_size"] > _LARGEST_POOL:
        raise ValueError("the pool of a SeedSequence is too large")
    return cls(entropy, **fields)


def _rebuild_generator(cls: Any, /, bit_generator: Any, gauss: Any = None) -> object:
    if not isinstance(bit_generator, np.random.BitGenerator):
        raise ValueError("a generator needs a bit generator")
    generator = cls(bit_generator)
    if gauss is not None:
        generator.set_state({**bit_generator.state, "has_gauss": 1, "gauss": gauss})
    return generator


def _read_legacy(generator: Any) -> tuple[object, ...]:
    state = generator.get_state(legacy=False)
    return generator._bit_generator, state["gauss"] if state["has_gauss"] else None


def _layout(name: str, fields: str, *arguments: Any, **options: Any) -> tuple[type, Layout]:
    return getattr(np.random, name), opaque(
        f"numpy.random.{name}", fields, *arguments, frozen=False, **options
    )


LAYOUTS = [
    _layout("Generator", "bit_generator", _rebuild_generator, lambda each: (each.bit_generator,)),
    _layout("RandomState", "bit_generator gauss", _rebuild_generator, _read_legacy),
    _layout("SeedSequence", "entropy spawn_key pool_size n_children_spawned", _rebuild_seed),
    *[
        _layout(name, "state seed_seq", _rebuild_bits, roles=(None, "ignore"))
        for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
    ],
]
