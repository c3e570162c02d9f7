"""Seeded programs over several streams, events and frees, against an oracle that uses brute force.

The oracle has no clocks and no strides. It keeps every op's set of addresses and of ancestors.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest
import torch
from torch import mapdev

SIDE = 8


@dataclass
class Access:
    op: int
    stream: int
    addresses: set
    is_write: bool
    # The streams that were recorded on its tensor when that was freed had seen it.
    is_protected: bool = False


@dataclass
class Buffer:
    on_device: torch.Tensor
    home: int
    on_cpu: torch.Tensor = field(default_factory=lambda: torch.zeros(SIDE, SIDE))
    written: set = field(default_factory=set)
    recorded: set = field(default_factory=set)

    def addresses(self, view=lambda x: x):
        numbers = view(torch.arange(SIDE * SIDE).view(SIDE, SIDE)).flatten().tolist()
        return {self.on_device.data_ptr() + 4 * number for number in numbers}


class HazardFoundError(Exception):
    pass


class Program:
    """Runs as it is drawn. `care` is the chance that it avoids a hazard which the oracle sees."""

    def __init__(self, seed, care):
        self.random, self.care = random.Random(seed), care
        self.streams = [mapdev.default_stream(), mapdev.Stream(), mapdev.Stream(priority=-1)]
        self.ancestors, self.host = [set() for _ in self.streams], set()
        self.buffers, self.events, self.accesses, self.ops = [], [], [], 0

    def step(self):
        stream = self.random.randrange(len(self.streams))
        deeds = [self.compute] * 6 + [self.record, self.wait, self.join]
        deeds += [self.allocate, self.free, self.replace]
        with mapdev.stream(self.streams[stream]):
            (self.random.choice(deeds) if len(self.buffers) > 1 else self.allocate)(stream)

    def allocate(self, stream):
        self.buffers.append(Buffer(torch.empty(SIDE, SIDE, device="mapdev"), stream))
        if self.random.random() < 0.9:
            self.run(stream, (self.buffers[-1], lambda x: x))

    def free(self, stream, index=None):
        index = self.random.randrange(len(self.buffers)) if index is None else index
        buffer = self.buffers.pop(index)
        seen = set().union(*(self.ancestors[other] for other in buffer.recorded - {buffer.home}))
        for access in self.accesses:
            access.is_protected |= access.op in seen and access.addresses <= buffer.addresses()

    def replace(self, stream):
        """Frees a buffer that this stream has just used, for its home stream to take again.

        Left to chance, that is rare, and depends on what earlier tests left in the cache.
        """
        index = self.random.randrange(len(self.buffers))
        home = self.buffers[index].home
        self.run(stream, (self.buffers[index], self.view(2, 2)))
        self.free(stream, index)
        with mapdev.stream(self.streams[home]):
            self.allocate(home)

    def record(self, stream):
        self.events.append((self.streams[stream].record_event(), set(self.ancestors[stream])))

    def wait(self, stream):
        if self.events:
            event, past = self.random.choice(self.events)
            self.streams[stream].wait_event(event)
            self.ancestors[stream] |= past

    def join(self, stream):
        self.record(stream)
        event, past = self.random.choice(self.events)
        event.synchronize()
        self.host |= past

    def view(self, rows, columns):
        def axis(length):
            step = self.random.randint(1, SIDE // length)
            start = self.random.randrange(SIDE - (length - 1) * step)
            return slice(start, start + (length - 1) * step + 1, step)

        where, turns = (axis(rows), axis(columns)), self.random.random() < 0.3
        return lambda x: (x.T if turns else x)[where]

    def compute(self, stream):
        shape = self.random.choices([1, 2, 3, 4, SIDE], k=2)
        chosen = self.random.sample(self.buffers, self.random.randint(1, 2))
        for buffer in chosen:
            if self.random.random() < 0.3:
                buffer.on_device.record_stream(self.streams[stream])
                buffer.recorded.add(stream)
        self.run(stream, *((buffer, self.view(*shape)) for buffer in chosen))

    def run(self, stream, target, source=None):
        """Fills the target, or gives it the source plus a number."""
        is_unwritten = source and not source[0].addresses(source[1]) <= source[0].written
        if is_unwritten and self.random.random() < self.care:
            self.run(stream, source)
        self.ops += 1
        new = [
            Access(self.ops, stream, operand[0].addresses(operand[1]), operand is target)
            for operand in filter(None, (target, source))
        ]
        for rival in self.rivals(new):
            if self.random.random() < self.care:
                self.streams[stream].wait_stream(self.streams[rival])
                self.ancestors[stream] |= self.ancestors[rival]
        expected = {"Race", "Memory"} if self.rivals(new) else None
        if not expected and source and not new[1].addresses <= source[0].written:
            expected = {"Uninitialised"}

        def apply(place):
            out = target[1](getattr(target[0], place))
            if source:
                torch.add(source[1](getattr(source[0], place)), self.ops, out=out)
            else:
                out.fill_(self.ops)

        if expected:
            with pytest.raises(mapdev.HazardError) as caught:
                apply("on_device")
            kind = str(caught.value).split()[0].rstrip(":")
            assert kind in expected
            raise HazardFoundError(kind)
        apply("on_device")
        apply("on_cpu")
        target[0].written |= new[0].addresses
        self.accesses += new
        self.ancestors[stream].add(self.ops)

    def rivals(self, new):
        past = self.ancestors[new[0].stream] | self.host
        return sorted(
            {
                old.stream
                for old in self.accesses
                for access in new
                if old.op not in past
                and not old.is_protected
                and (old.is_write or access.is_write)
                and old.addresses & access.addresses
            }
        )

    def check_values(self):
        mapdev.synchronize()
        for buffer in self.buffers:
            first = buffer.on_device.data_ptr()
            places = [(address - first) // 4 for address in buffer.written]
            assert torch.equal(
                buffer.on_device.cpu().view(-1)[places], buffer.on_cpu.view(-1)[places]
            )


def outcome(seed, care):
    with mapdev.check_hazards():
        program = Program(seed, care)
        try:
            for _ in range(60):
                program.step()
        except HazardFoundError as found:
            return str(found)
        program.check_values()
        return "ordered"


def test_ordered_programs_are_silent_and_give_the_cpus_values(request):
    seeds = range(600 if request.config.getoption("--full") else 60)
    assert {outcome(seed, care=1) for seed in seeds} == {"ordered"}


def test_the_checker_agrees_with_the_oracle_at_every_op(request):
    seeds = range(2000 if request.config.getoption("--full") else 200)
    outcomes = Counter(outcome(seed, care=0.9) for seed in seeds)
    assert outcomes.keys() == {"ordered", "Race", "Memory", "Uninitialised"}
