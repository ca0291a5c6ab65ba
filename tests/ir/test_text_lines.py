"""The quick reader of IR text, held to the general one."""

from random import Random

import pytest

from fuzz import ir_text
from isomorph import ir
from isomorph.ir.text.lines import read_lines
from isomorph.ir.text.reader import read_any_layout
from isomorph.structure import structural_equal
from tests.ir.random_graphs import random_graph


def in_a_graph(*lines):
    return "\n".join(["graph @f(%x) {", *lines, "return %y", "}"])


def test_it_reads_what_to_text_writes():
    texts = [ir.to_text(read_any_layout(seed.decode()), full=True) for seed in ir_text.seeds()]
    for text in texts + [ir.to_text(random_graph(seed), full=True) for seed in range(40)]:
        assert ir.to_text(read_lines(text), full=True) == text
        assert structural_equal(read_lines(text), read_any_layout(text), map_free_vars=True)


def test_it_takes_nothing_that_the_general_reader_reads_otherwise():
    rng, taken = Random(0), 0
    seeds = ir_text.seeds()
    for _ in range(3000):
        data = bytearray(ir_text.mutate(rng.choice(seeds), rng))
        if rng.random() < 0.5:
            data.insert(rng.randrange(len(data)), rng.choice(b'#"\n\r ,()<>\\%'))
        if read_lines(data.decode("utf-8", "surrogateescape")) is not None:
            taken += ir_text.check(bytes(data))
    assert taken > 100


@pytest.mark.parametrize(
    "line",
    [
        "%y = prim(%x)",
        "%y = f(1 # one, 2)",
        "%y = f<a=1> # note(2)",
        "%y = f(\ufeff1)",
        "%y = f(1, , 2)",
        "%y = f(%y)",
        "%y = f(%z)",
        '%"x" = f()\n%y = f()',
        '%"a b" = f()\n%y = f(%a b)',
        "%y = f(9223372036854775808)",
    ],
)
def test_it_leaves_what_is_doubtful_to_the_general_reader(line):
    text = in_a_graph(line)
    quick = read_lines(text)
    assert quick is None or structural_equal(quick, read_any_layout(text))


def test_a_long_chain_may_be_written_backwards():
    lines = [f"%t{i} = neg(%t{i + 1})" for i in range(3000)]
    text = in_a_graph("%y = neg(%t0)", *lines, "%t3000 = neg(%x)")
    assert structural_equal(read_lines(text), read_any_layout(text))


def test_each_use_of_a_constant_has_its_own_node_and_only_a_const_its_label():
    graph = read_lines("const %w = 1\n" + in_a_graph("%y = f(%w, 1, 1, %w)"))
    _, named, first, second, again = graph.output.inputs
    assert (named.name, first.name) == ("w", "") and named is again and first is not second
