"""Nodes on a real Dask cluster of two processes."""

import os

import cloudpickle
import pytest
from dask.tokenize import tokenize
from distributed import Client, LocalCluster

import isomorph as iso
from tests.structure.language import Add, Call, Fn, Op, Var


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, Client(cluster) as client:
        yield client


def increment(name, step=1):
    x = Var(name)
    return Fn((x,), Add(x, step))


def token_there(name):
    return os.getpid(), tokenize(increment(name), ensure_deterministic=True)


def wrap(graph):
    return Fn(graph.params, Call(Op("done"), (graph.body,)))


def test_tokens_follow_structure():
    assert tokenize(increment("x")) == tokenize(increment("y"))
    assert tokenize(increment("x")) != tokenize(increment("x", 1.0))
    assert tokenize(increment("x")) != tokenize(iso.fingerprint(increment("x")))


def test_free_variables_are_mapped_only_on_request():
    a, b = Add(Var("x"), 1), Add(Var("y"), 1)
    for value in (a, iso.StructuralKey(a)):
        with pytest.raises(iso.StructureError, match="free"):
            tokenize(value)
    assert tokenize(iso.StructuralKey(a, True)) == tokenize(iso.StructuralKey(b, True))
    assert tokenize(iso.StructuralKey(1, True)) != tokenize(iso.StructuralKey(1))


def test_sharing_between_arguments_counts_when_they_are_one_key():
    one, other = Call(Op("random"), ()), Call(Op("random"), ())
    assert tokenize(iso.StructuralKey((one, one))) != tokenize(iso.StructuralKey((one, other)))
    assert tokenize(iso.StructuralKey((one, one))) == tokenize(iso.StructuralKey((other, other)))


def test_two_workers_give_renamed_programs_one_key(client):
    futures = [
        client.submit(token_there, name, workers=[worker])
        for name, worker in zip("xy", client.nthreads(), strict=True)
    ]
    pids, tokens = zip(*client.gather(futures), strict=True)
    assert len({*pids, os.getpid()}) == 3
    assert set(tokens) == {tokenize(increment("z"))}


def test_renamed_programs_are_one_task(client):
    a, b, c = (client.submit(wrap, each) for each in (increment("x"), increment("y"), increment("x", 2)))
    assert a.key == b.key != c.key
    assert iso.structural_equal(b.result(), wrap(increment("z")))


def test_an_open_term_travels_as_an_impure_task(client):
    term = Fn((), Add(Var("x"), 1))
    assert iso.structural_equal(client.submit(wrap, term, pure=False).result(), wrap(term), True)


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_deep_graph_travels_there_and_back(client):
    body = x = Var("x")
    for _ in range(20_000):
        body = Call(Op("add"), (body, x))
    graph = Fn((x,), body)
    assert iso.structural_equal(client.submit(wrap, graph).result(), wrap(graph))


def test_a_class_that_no_worker_could_import_is_refused_with_the_remedy():
    class Local(iso.Node):
        value: int

    with pytest.raises(TypeError, match=r"Local cannot be pickled by value: define it at the top level"):
        cloudpickle.dumps(Local(1))
