"""Enum members that `_missing_` makes."""

import datetime
import enum

import pytest

import isomorph as iso
from tests.structure.verdicts import assert_differ, assert_distinct, assert_refused, assert_same


def open_enum(mixin, known, base=enum.Enum, value=lambda given: -1, **attributes):
    """An enum that calls every unknown value UNKNOWN."""

    class Op(*([] if mixin is object else [mixin]), base):
        KNOWN = known

        @classmethod
        def _missing_(cls, given):
            arguments = given.timetuple()[:3] if mixin is datetime.date else [given]
            member = object.__new__(cls) if mixin is object else mixin.__new__(cls, *arguments)
            member._name_, member._value_ = "UNKNOWN", value(given)
            vars(member).update({name: make(given) for name, make in attributes.items()})
            return member

    return iso.register(Op, name="test.Op")


def assert_kept_apart(cls, givens):
    assert_distinct(lambda: [cls.KNOWN, *map(cls, givens)])
    for given in givens:
        assert_same(iso.loads(iso.dumps(cls(given)), types=[cls]), cls(given))


@pytest.mark.parametrize(
    ("mixin", "known", "givens"),
    [
        (int, 1, [5, 6, -1]),
        (str, "a", ["b", "c"]),
        (float, 1.0, [0.0, -0.0]),
        (bytes, b"a", [b"b", b"c"]),
        (complex, 1j, [2j, 3j]),
        (tuple, (1,), [(2,), (3,)]),
        (frozenset, frozenset({1}), [frozenset({2}), frozenset({3})]),
    ],
)
def test_the_data_of_a_mixin_counts(mixin, known, givens):
    assert_kept_apart(open_enum(mixin, known), givens)


def test_the_data_of_a_flag_counts():
    assert_kept_apart(open_enum(int, 1, enum.Flag, value=lambda given: 0), [2, 4])


@pytest.mark.parametrize("base", [enum.Enum, enum.Flag])
def test_attributes_count(base):
    assert_kept_apart(open_enum(object, 1, base, raw=lambda given: given), [2, 4])


def test_a_member_that_the_class_keeps_is_loaded_as_itself():
    class Op(enum.IntEnum):
        ADD = 1

        @classmethod
        def _missing_(cls, given):
            member = int.__new__(cls, given)
            member._name_, member._value_ = "UNKNOWN", -1
            return cls._value2member_map_.setdefault(given, member)

    assert iso.loads(iso.dumps(Op(5)), types=[Op]) is Op(5)


def test_a_member_that_is_its_value_has_nothing_more():
    cls = open_enum(int, 1, value=lambda given: given)
    assert iso.structure._engine.take_apart(cls(5))[1] == (("UNKNOWN", 5),)


def test_an_unknown_mixin_must_be_its_value():
    days = datetime.date(2001, 1, 1), datetime.date(2002, 1, 1)
    assert_differ(*map(open_enum(datetime.date, (2000, 1, 1), value=lambda given: given), days))
    assert_refused(open_enum(datetime.date, (2000, 1, 1))(days[0]), match="other than its value")
