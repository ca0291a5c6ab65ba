"""What is peculiar to one record library, and classes that belong to two."""

import builtins
import copy
import dataclasses
import pickle
import sys
from typing import Generic, Literal, NamedTuple, TypeVar

import attrs
import msgspec
import pydantic
import pytest

import isomorph as iso
from isomorph.structure._engine import layout_of
from tests.structure.language import Add
from tests.structure.test_storage_files import edited
from tests.structure.verdicts import assert_differ, assert_distinct, assert_same

T = TypeVar("T")


class Hashed(msgspec.Struct, frozen=True, cache_hash=True):
    item: int


class Optional(msgspec.Struct):
    item: int
    other: object = msgspec.UNSET


class Numbers(pydantic.RootModel[list[int]]):
    pass


class Noted(pydantic.RootModel[int]):
    _note: str = "a"


class Old(pydantic.BaseModel):
    item: int = pydantic.Field(deprecated="use another")


class Box(pydantic.BaseModel, Generic[T]):
    item: T


def hashed(n):
    hash(value := Hashed(n))
    return value


MAKERS = {
    "cached hash": hashed,
    "unset": Optional,
    "root": lambda n: Numbers([n]),
    "private root": Noted,
    "generic root": lambda n: pydantic.RootModel[int](n),
    "deprecated": lambda n: Old(item=n),
    "generic": lambda n: Box[int](item=n),
    "nested generic": lambda n: Box[Box[int | None]](item={"item": n}),
}
if sys.version_info >= (3, 15):
    MAKERS["frozendict"] = lambda n: builtins.frozendict({"b": n, ("a",): None})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MAKERS)
def test_compare_save_load_and_rewrite(name):
    make = MAKERS[name]
    assert_distinct(lambda: [make(1), make(2)])
    loaded = iso.loads(iso.dumps(make(1)), types=map(type, iso.walk(make(1))))
    rewritten = iso.rewrite(make(0), lambda n: n + 1, of=int)
    for value in (loaded, rewritten, copy.deepcopy(Add(make(1), 0)).a):
        assert_same(value, make(1))
        assert value == make(1)
    assert "1 -> 2" in str(iso.diff(make(1), make(2)))


def test_a_librarys_bookkeeping_does_not_count():
    assert_same(hashed(1), Hashed(1))
    assert_same(Numbers.model_construct([1]), Numbers([1]))
    assert_differ(Optional(1), Optional(1, None), at="<root>.other")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs frozendict")
def test_a_frozendict_has_no_order_and_any_depth():
    frozendict = builtins.frozendict
    assert_same(frozendict(a=1, b=2), frozendict(b=2, a=1))
    assert_distinct(lambda: [frozendict(a=1), {"a": 1}, iso.Map({"a": 1})])
    deep = None
    for _ in range(5_000):
        deep = Add(frozendict(a=deep), 0)
    assert_same(pickle.loads(pickle.dumps(deep)), deep)


def test_a_generic_model_is_named_with_its_arguments():
    assert layout_of(Box[list[Old]]).name == f"{__name__}.Box[list[Old]]"
    assert layout_of(Box[NamedLike.Old]).name == f"{__name__}.Box[NamedLike.Old]"
    classes = [Box, Box[int], Box[Literal[1]], Box[Literal["1"]]]
    assert_distinct(lambda: [*classes, *(cls.model_construct(item=1) for cls in classes)])


def test_a_generic_model_is_one_class_whichever_module_wrote_it_first(monkeypatch):
    value = pydantic.RootModel[bytes](b"a")
    saved, expected = iso.dumps(value), iso.fingerprint(value)
    monkeypatch.setattr(type(value), "__module__", "elsewhere")
    iso.structure._engine.forget(id(type(value)))
    assert iso.fingerprint(iso.loads(saved, types=[type(value)])) == expected


class NamedLike:
    class Old(pydantic.BaseModel):
        pass


def test_arguments_of_one_name_from_two_modules_differ(monkeypatch):
    items = []
    for name in ("first_module", "second_module"):
        monkeypatch.setitem(sys.modules, name, module := type(sys)(name))
        module.Item = pydantic.create_model("Item", __module__=name)
        items.append(module.Item)
    assert_distinct(lambda: [Box[item].model_construct(item=1) for item in items])
    with pytest.raises(iso.StructureError, match="no identity"):
        iso.fingerprint(Box[pydantic.create_model("Local")].model_construct(item=1))


@dataclasses.dataclass
class Located:
    line: int = dataclasses.field(compare=False)


@attrs.define(slots=False)
class AttrsChild(Located):
    line: int


class PydanticChild(pydantic.BaseModel, Located):
    line: int


class PlainGrandchild(AttrsChild):
    pass


@attrs.define(slots=False)
class AttrsLocated:
    line: int = attrs.field(eq=False)


@dataclasses.dataclass
class DataChild(AttrsLocated):
    line: int


class PydanticChildOfAttrs(pydantic.BaseModel, AttrsLocated):
    line: int


@dataclasses.dataclass
class IgnoringAgain(AttrsChild):
    line: int = dataclasses.field(compare=False)


@pytest.mark.parametrize("cls", [AttrsChild, PydanticChild, PlainGrandchild, DataChild, PydanticChildOfAttrs])
def test_a_field_that_another_library_declares_anew_counts(cls):
    assert_differ(cls(line=1), cls(line=2), at="<root>.line")
    assert_same(iso.loads(iso.dumps(cls(line=1)), types=[cls]), cls(line=1))


def test_the_last_declaration_may_ignore_it_again():
    assert_same(IgnoringAgain(1), IgnoringAgain(2))


def test_a_file_in_which_such_a_field_was_ignored_still_loads():
    def ignore(table):
        table["classes"][0]["roles"] = ["ignore"]

    assert iso.loads(edited(AttrsChild(7), ignore), types=[AttrsChild]).line == 7


class Listed(NamedTuple):
    item: list


class Failure(Exception):
    def __init__(self, item):
        self.item = item


class ReadOnly:
    item = property(lambda self: self._item)

    def __init__(self, item):
        self._item = item


class Checked(msgspec.Struct):
    item: list

    def __post_init__(self):
        len(self.item)


for each in (Listed, Failure, ReadOnly):
    iso.register(each, fields=["item"])


@pytest.mark.parametrize("cls", [Listed, Failure, ReadOnly, Checked])
def test_a_cycle_through_a_record_that_cannot_start_empty_is_closed_elsewhere(cls):
    record = cls([])
    record.item.append(record)
    for root in (record, record.item):
        loaded = iso.loads(iso.dumps([record, root]), types=[cls])[0]
        assert type(loaded) is cls and loaded.item[0] is loaded
    loaded = iso.loads(iso.dumps(record.item), types=[cls])
    assert loaded[0].item is loaded
