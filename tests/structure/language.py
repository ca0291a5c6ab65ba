"""A small language with a class of every kind and a field of every role."""

import dataclasses

import isomorph as iso


class Var(iso.Node, kind="var", name="toy.Var"):
    name: str = iso.field(role="ignore")
    type: object = None


class Op(iso.Node, kind="singleton", name="toy.Op"):
    name: str


class Add(iso.Node, name="toy.Add"):
    a: object
    b: object


class Sub(iso.Node, name="toy.Sub"):
    a: object
    b: object


class Fn(iso.Node, name="toy.Fn"):
    params: object = iso.field(role="def")
    body: object


class Let(iso.Node, name="toy.Let"):
    var: object = iso.field(role="def-simple")
    value: object


class Call(iso.Node, kind="dag", name="toy.Call"):
    op: object
    args: object


class Loop(iso.Node, kind="dag", name="toy.Loop"):
    label: object
    body: object = iso.field(late=True)


@dataclasses.dataclass
class Data:
    item: object


class Hooked:
    def __init__(self, item, action=lambda: None):
        self.item, self.action = item, action

    def __structure__(self):
        self.action()
        return [("item", self.item)]

    @classmethod
    def __rebuild__(cls, item):
        return cls(item)
