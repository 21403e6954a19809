"""A clone shares no state with the original, apart from resources that cannot be copied."""

import itertools
import queue
import socket
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expert_env.cloning import clone
from helpers import PlainHedge

JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda children: st.lists(children) | st.dictionaries(st.text(max_size=3), children),
    max_leaves=10,
)


@given(JSON_VALUES)
def test_clone_is_equal_and_preserves_aliases(value):
    container = [value]
    result = clone({"first": container, "second": container})
    assert result["first"] == container
    assert result["first"] is result["second"] is not container


def test_closures_are_copied_and_keep_sharing_their_variables():
    count = 0

    def increment_count(step=1):
        nonlocal count
        count += step
        return increment_count

    def get_count():
        return count

    increment_clone, get_clone = clone((increment_count, get_count))
    assert increment_clone()() is increment_clone
    assert (get_clone(), get_count()) == (2, 0)


def test_bound_method_is_bound_to_the_clone():
    agent = PlainHedge()
    agent.total = np.zeros(2)
    agent.callback = agent.update
    result = clone(agent)
    result.callback(np.ones(2))
    assert (result.total.tolist(), agent.total.tolist()) == ([1, 1], [0, 0])


def test_only_the_resource_is_shared(tmp_path):
    with (
        socket.socket() as unconnected_socket,
        closing(sqlite3.connect(":memory:")) as database,
        (tmp_path / "log").open("w") as log_file,
    ):
        for resource in (threading.Lock(), unconnected_socket, database, log_file, np):
            original = SimpleNamespace(client=SimpleNamespace(resource=resource, requests=[]))
            result = clone(original)
            result.client.requests.append(1)
            assert result.client.resource is resource
            assert original.client.requests == []


def test_agent_that_refuses_pickling_is_still_copied():
    class Unpicklable(PlainHedge):
        def __reduce__(self):
            raise TypeError("this agent cannot be pickled")

    agent = Unpicklable()
    agent.total = np.zeros(2)
    clone(agent).update(np.ones(2))
    assert agent.total.tolist() == [0, 0]


@pytest.mark.parametrize("iterator", [itertools.count(), (t for t in range(9))])
def test_iterator_that_cannot_be_copied_raises_on_use(iterator):
    [result] = clone([iterator])
    with pytest.raises(TypeError, match="cannot be copied"):
        next(result)
    assert next(iterator) == 0


def test_queue_is_copied_around_its_lock():
    original = queue.Queue()
    clone(original).put(1)
    assert original.empty()


@pytest.mark.parametrize("order", "CF")
def test_view_stays_a_view_of_the_cloned_base(order):
    base = np.arange(12.0).reshape(3, 4).copy(order)
    view_clone, base_clone = clone([base[::-1, 1], base])
    view_clone += 100
    assert base_clone[:, 1].tolist() == [101, 105, 109]
    assert base[:, 1].tolist() == [1, 5, 9]


def test_sentinels_and_stateless_functions_keep_their_identity():
    def compute_rate(t, power=0.5, options=(None, "default")):
        return t**-power

    values = [object(), compute_rate, np.exp, np.random.normal.__self__]
    assert all(a is b for a, b in zip(clone(values), values, strict=True))


def test_proxy_and_slots_are_copied():
    class Proxy:
        __slots__ = ("inner",)

        def __getattr__(self, name):
            return getattr(self.inner, name)

    proxy = Proxy()
    proxy.inner = PlainHedge(eta=3)
    result = clone(proxy)
    assert result.eta == 3
    assert result.inner is not proxy.inner


def test_append_method_stays_bound_to_a_log_that_is_not_held():
    external_log = []
    held_log = []
    append_external, append_held, held_clone = clone([external_log.append, held_log.append, held_log])
    append_external(1)
    append_held(2)
    assert (external_log, held_log, held_clone) == ([1], [], [2])
