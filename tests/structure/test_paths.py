"""Access paths, and the paths that a mismatch gives."""

import collections
import pickle
from types import SimpleNamespace

import pytest

import isomorph as iso
from isomorph import AccessKind
from tests.structure.verdicts import assert_differ

ROOT = iso.AccessPath.root()
PATH = ROOT.attr("body").array_item(2).map_item("w")


class Block(iso.Node):
    body: object


class Hooked:
    def __init__(self, item):
        self.item = item

    def __structure__(self):
        yield "not an attribute", self.item


def test_the_root():
    assert (ROOT.parent, ROOT.depth, ROOT.length, ROOT.to_steps(), str(ROOT)) == (None, 0, 1, [], "<root>")
    assert ROOT.resolve(PATH) is PATH


def test_a_path_knows_its_steps():
    assert str(PATH) == "<root>.body[2]['w']"
    assert (PATH.depth, PATH.length, PATH.parent) == (3, 4, ROOT.attr("body").array_item(2))
    assert PATH.step == PATH.to_steps()[-1]
    assert [(step.kind, step.key) for step in PATH.to_steps()] == [
        (AccessKind.ATTR, "body"),
        (AccessKind.ARRAY_ITEM, 2),
        (AccessKind.MAP_ITEM, "w"),
    ]


def test_prefixes():
    prefixes = [PATH.prefix(length) for length in range(1, 5)]
    assert prefixes == [ROOT, PATH.parent.parent, PATH.parent, PATH]
    assert all(prefix.is_prefix_of(PATH) for prefix in prefixes)
    assert not PATH.is_prefix_of(PATH.parent)
    assert not ROOT.attr("other").is_prefix_of(PATH)
    for length in (-1, 0, 5):
        with pytest.raises(IndexError):
            PATH.prefix(length)


def test_equal_paths_hash_alike_and_others_differ():
    def make():
        return [
            *(step(name) for step in (ROOT.attr, ROOT.attr_missing) for name in ("a", None)),
            *(step(1) for step in (ROOT.array_item, ROOT.array_item_missing, ROOT.map_item_missing)),
            *(ROOT.map_item(key) for key in ("a", 1, 1.0, True, float("nan"), Block([1]), Block([2]))),
        ]

    assert make() == make()
    assert len({*make(), *make()}) == len(make())
    assert pickle.loads(pickle.dumps(PATH)) == PATH


def test_bad_steps_are_refused():
    for attempt in (iso.AccessPath, lambda: ROOT.attr(1), lambda: ROOT.array_item("1")):
        with pytest.raises(TypeError):
            attempt()


@pytest.mark.parametrize("path", [ROOT.attr(None), ROOT.map_item_missing("a"), ROOT.map_item("b")])
def test_a_path_to_nothing_does_not_resolve(path):
    value = collections.defaultdict(int, a=1)
    with pytest.raises(LookupError):
        path.resolve(value)
    assert value == {"a": 1}


@pytest.mark.parametrize(
    ("wrap", "at"),
    [
        (lambda n: Block([0, 0, {"w": n}]), "<root>.body[2]['w']"),
        (lambda n: iso.Map({(1, 2): n, (0, 1): 0}), "<root>[(1, 2)]"),
        (lambda n: {Block(1): n}, "<root>[Block(body=1)]"),
        (lambda n: collections.OrderedDict(b=0, a=n), "<root>['a']"),
        (lambda n: collections.defaultdict(list, a=n), "<root>['a']"),
        (lambda n: collections.deque([0, n]), "<root>[1]"),
        (lambda n: collections.deque(maxlen=n), "<root>.maxlen"),
        (lambda n: SimpleNamespace(a=n), "<root>.a"),
        (lambda n: slice(0, n), "<root>.stop"),
        (lambda n: iso.StructuralKey([iso.StructuralKey(n)]), "<root>.key[0].key"),
        (Hooked, "<root>.not an attribute"),
    ],
)
def test_a_mismatch_resolves_to_the_values_that_differ(wrap, at):
    a, b = wrap(1), wrap(2)
    assert_differ(a, b, at=at)
    left, right = iso.get_first_structural_mismatch(a, b)
    assert (left.resolve(a), right.resolve(b), left.resolve(b)) == (1, 2, 2)


@pytest.mark.parametrize(
    ("more", "fewer", "step", "key"),
    [
        ([1, 2], [1], "array_item", 1),
        ((1,), (), "array_item", 0),
        ({"a": 1, "b": 2}, {"b": 2}, "map_item", "a"),
        ({"a": 1, "b": 2}, {"a": 1}, "map_item", "b"),
        ({(1,): 1, (2,): 2}, {(2,): 2}, "map_item", (1,)),
        ({1, 2, 3}, {1, 3}, "map_item", 2),
        (SimpleNamespace(a=1, b=2), SimpleNamespace(b=2), "attr", "a"),
    ],
)
def test_the_lacking_side_ends_in_a_missing_step(more, fewer, step, key):
    present, missing = getattr(ROOT, step)(key), getattr(ROOT, f"{step}_missing")(key)
    assert iso.get_first_structural_mismatch(more, fewer) == (present, missing)
    assert iso.get_first_structural_mismatch(fewer, more) == (missing, present)


def test_an_earlier_difference_comes_before_a_difference_in_length():
    assert_differ([1, 2, 3], [1, 0], at="<root>[1]")


def test_a_long_path():
    path = ROOT
    for _ in range(100_000):
        path = path.array_item(0)
    twin = path.parent.array_item(0)
    assert (path, hash(path)) == (twin, hash(twin))
    assert len(str(path)) == len("<root>") + 300_000
    assert len(str(iso.StructureError("cause")._at(path))) < 200
