"""Random values, and near misses of them.

A recipe is a list of steps, each made of earlier ones; the last is the root. Building one recipe twice
gives a copy, and building an edited recipe gives a mutant.
"""

from collections import OrderedDict
from typing import NamedTuple

import isomorph as iso
from tests.structure.language import Add, Call, Fn, Let, Loop, Op, Sub, Var

ATOMS = (
    *(0, 1, 2, -1, -2, 64, 200, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, -(2**71), 2**64 + 1),
    *(0.0, -0.0, 1.0, 2.0, float("nan"), -float("nan"), float("inf"), True, False, None, ...),
    *("", "a", "b", "ab", "é", "\ud800", "€" * 256, "€" * 257, "a" * 509, "a" * 510, "a" * 509 + "b"),
    *(b"", b"a", b"b", b"a" * 509, b"a" * 510, Op("add"), Op("mul")),
)
PAIRS = {"add": Add, "sub": Sub, "fn": Fn, "let": Let, "call": Call}
MAPPINGS = {"dict": dict, "map": iso.Map, "ordered": OrderedDict}
COLLECTIONS = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
NUMBERED = ("var", "call", "loop")

ORDERED_OPS = ("atom", "var", "var", "add", "sub", "fn", "fn", "let", "let", "call", "tuple", "tuple")
KEYED_OPS = ("atom", "var", "tuple", "tuple", "add", "fn", "let", "call", "loop", "set", "frozenset", "dict")
ALL_OPS = (*ORDERED_OPS, "list", "loop", "key", "wide", "set", "frozenset", "dict", *MAPPINGS)
LARGEST = 400  # Steps of a walk that remembers nothing, as the oracle's does.


class Step(NamedTuple):
    op: str
    parts: tuple[int, ...] = ()
    detail: int = 0  # Picks an atom, the options of a key, or the body of a loop, which may be any step.


def random_recipe(rng, ops):
    """Mostly a list of statements that begins by binding some of the variables."""
    steps = [Step("var") for _ in range(rng.randint(1, 4))]
    steps += [Step("atom", (), rng.randrange(len(ATOMS))) for _ in range(2)]
    sizes = [1] * len(steps)
    for _ in range(rng.randint(1, 14)):
        step = random_step(rng, rng.choice(ops), steps)
        size = 1 + sum(sizes[part] for part in step.parts)
        if size <= LARGEST:
            steps.append(step)
            sizes.append(size)
    last = len(steps) - 1
    variables = [i for i, step in enumerate(steps) if step.op == "var"]
    bound = rng.sample(variables, rng.choice([0, rng.randint(0, len(variables)), len(variables)]))
    body = (last, *(rng.randint(last // 2, last) for _ in range(rng.randint(0, 3))))
    return [*steps, Step("tuple", tuple(bound)), Step("tuple", body), Step("fn", (last + 1, last + 2))]


def random_step(rng, op, steps):
    def some(count):
        return tuple(max(rng.choices(range(len(steps)), k=rng.randint(1, 2))) for _ in range(count))

    def alike(count):
        """Keys of one class, since only their encodings can put those in order."""
        model = rng.choice(steps).op
        return tuple(rng.choices([i for i, step in enumerate(steps) if step.op == model], k=count))

    detail = rng.randrange(1000)
    if op == "wide":  # Big enough to be remembered, and often to be replaced by its digest.
        return Step("tuple", some(3) * rng.choice([9, 30, 90]))
    if op in MAPPINGS or op in ("set", "frozenset"):
        keys = alike(rng.randint(0, 3)) + some(rng.randint(0, 2))
        values = some(len(keys)) if op in MAPPINGS else ()
        return Step(op, keys + values)
    if op in ("fn", "let") and rng.random() < 0.7:
        return Step(op, (rng.choice([i for i, step in enumerate(steps) if step.op == "var"]), *some(1)))
    counts = {"atom": 0, "var": rng.randint(0, 1), "loop": 1, "key": 1} | dict.fromkeys(PAIRS, 2)
    return Step(op, some(counts.get(op, rng.randint(0, 3))), detail)


SIBLINGS = {"add": "sub", "sub": "call", "call": "add", "fn": "let", "let": "fn", "tuple": "list"}
SIBLINGS |= {"list": "tuple", "set": "frozenset", "frozenset": "set", "dict": "map", "map": "ordered"}


def mutant(rng, recipe, ops=ALL_OPS):
    """The recipe with one edit to a step that the root reaches. The edit may happen to change nothing."""
    reached = {len(recipe) - 1}
    for i in reversed(range(len(recipe))):
        if i in reached:
            reached.update(recipe[i].parts)
    at = rng.choice(sorted(reached))
    step = recipe[at]
    parts = list(step.parts)
    edits = [step._replace(detail=step.detail + 1)] if step.op in ("atom", "key", "loop") else []
    if SIBLINGS.get(step.op) in ops:
        edits.append(step._replace(op=SIBLINGS[step.op]))
    if step.op in COLLECTIONS and parts:
        edits.append(step._replace(parts=step.parts[:-1]))
    if len(parts) > 1:
        edits.append(step._replace(parts=step.parts[::-1]))
    if parts:
        parts[rng.randrange(len(parts))] = rng.randrange(at)
        edits.append(step._replace(parts=tuple(parts)))
    return [*recipe[:at], rng.choice(edits or [Step("atom")]), *recipe[at + 1 :]]


class Build:
    """One value made from a recipe, with its keys inserted in a random order.

    `given` holds objects to use for some steps. A step whose op is in `unshared` is made anew at each use.
    """

    def __init__(self, rng, recipe, given=(), unshared=(), atoms=ATOMS):
        self.rng, self.recipe, self.unshared, self.atoms = rng, recipe, unshared, atoms
        self.made = dict(given)
        self.loops = []
        self.value = self.get(len(recipe) - 1)
        for loop, body in self.loops:
            loop.body = self.get(body)

    def only(self, *ops):
        return {i: made for i, made in self.made.items() if self.recipe[i].op in ops}

    def get(self, index):
        step = self.recipe[index]
        if index not in self.made or step.op in self.unshared:
            self.made[index] = self.make(step, [self.get(part) for part in step.parts])
        return self.made[index]

    def make(self, step, parts):
        op = step.op
        if op == "atom":
            return self.atoms[step.detail % len(self.atoms)]
        if op == "var":
            return Var(self.rng.choice("xyz"), *parts)
        if op == "loop":
            self.loops.append((Loop(*parts), step.detail % len(self.recipe)))
            return self.loops[-1][0]
        if op == "key":
            try:
                return iso.StructuralKey(*parts, bool(step.detail & 1), bool(step.detail & 2))
            except iso.StructureError:  # It holds a loop that is not closed yet, or keys with no order.
                return tuple(parts)
        if op in PAIRS:
            return PAIRS[op](*parts)
        if op in MAPPINGS:
            half = len(parts) // 2
            entries = list(dict(zip(map(as_key, parts[:half]), parts[half:], strict=True)).items())
            return MAPPINGS[op](entries if op == "ordered" else self.shuffled(entries))
        if op in ("set", "frozenset"):
            return COLLECTIONS[op](self.shuffled(list(dict.fromkeys(map(as_key, parts)))))
        return COLLECTIONS[op](parts)

    def shuffled(self, entries):
        return self.rng.sample(entries, len(entries))


def as_key(value):
    try:
        hash(value)
    except TypeError:
        return Add(value, None)
    return value


TREES = tuple(op for op in ALL_OPS if op not in NUMBERED)


def near_miss(rng, recipe, original, ops=ALL_OPS):
    """A copy or a mutant, with all, some or none of its objects taken from the original."""
    edited = mutant(rng, recipe, ops) if rng.random() < 0.4 else recipe
    untouched = {i: made for i, made in original.made.items() if recipe[i] == edited[i]}
    variables = {i: made for i, made in untouched.items() if recipe[i].op == "var"}
    some = {i: made for i, made in untouched.items() if rng.random() < 0.3}
    given = rng.choice([{}, {}, variables, variables, some, variables | some])
    unshared = rng.choice([(), (), TREES, TREES, ("call",)])
    return Build(rng, edited, given, unshared, original.atoms).value


def family(rng, ops, size, atoms=ATOMS):
    """A random value and `size - 1` near misses of it."""
    recipe = random_recipe(rng, ops)
    original = Build(rng, recipe, atoms=atoms)
    return [original.value, *(near_miss(rng, recipe, original, ops) for _ in range(size - 1))]
