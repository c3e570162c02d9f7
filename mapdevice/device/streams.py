"""Streams and events. torch.Stream and torch.Event do the work, through our device guard."""

import threading
from typing import Any, cast

import torch

from mapdevice import _C, _torch_private
from mapdevice.device._devices import Device, device_index

__all__ = [
    "Event",
    "ExternalStream",
    "Stream",
    "StreamContext",
    "current_stream",
    "default_stream",
    "get_stream_from_external",
    "set_stream",
    "stream",
]


class Stream(torch.Stream):
    """A queue of work that runs in order, and independently of other streams.

    Streams come from a pool of 32 for each device and priority, as in CUDA. A negative priority
    is high.
    """

    def __new__(cls, device: Device = None, priority: int = 0, **identity: int) -> "Stream":
        if identity:
            return super().__new__(cls, **identity)
        return super().__new__(cls, torch.device("mapdev", device_index(device)), priority=priority)

    @property
    def priority(self) -> int:
        """The stream's priority: 0, or -1 if it is high."""
        return _C.stream_priority(self.device_index, self.stream_id)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """Return the least and the greatest priority."""
        return 0, -1

    # torch.Stream's own take no keywords, or refuse an interprocess event for being a subclass.
    def record_event(self, event: Any = None) -> Any:
        """Record `event`, or a new one, and return it."""
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        """Make later work wait for the event's latest record."""
        event.wait(self)

    def wait_stream(self, stream: torch.Stream) -> None:
        """Make later work wait for all that `stream` has queued."""
        super().wait_stream(stream)

    def __repr__(self) -> str:
        return f"<torch.mapdev.Stream device={self.device} stream_id={self.stream_id}>"


class _EventType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is not Event:
            return super().__instancecheck__(instance)
        return isinstance(instance, torch.Event) and instance.device.type == "mapdev"


class Event(torch.Event, metaclass=_EventType):
    """A point in a stream, which the host or another stream can wait for.

    Most of its objects are plain torch.Events, because elapsed_time refuses a subclass.
    """

    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> "Event":
        if interprocess and enable_timing:
            raise RuntimeError("invalid argument: an interprocess event cannot have enable_timing")
        if external:
            raise NotImplementedError("A mapdev graph cannot record or wait for external events")
        made: Any = torch.Event if cls is Event else cls
        made = InterprocessEvent if interprocess else made
        event = torch.Event.__new__(made, "mapdev", enable_timing=enable_timing, blocking=blocking)
        return cast(Event, event)

    @classmethod
    def from_ipc_handle(cls, device: Device, handle: bytes) -> "Event":
        """Return the event whose `ipc_handle()` another process has sent."""
        event = Event(interprocess=True)
        torch.Event.record(event, default_stream(device))
        _C.open_event(event.event_id, bytes(handle))
        return event


class InterprocessEvent(Event):
    """An event that several processes record and wait for."""

    _creating = threading.Lock()  # A Queue asks for the handle on a thread of its own.

    def record(self, stream: torch.Stream | None = None) -> None:
        stream = stream or current_stream()
        self._create(stream)
        super().record(stream)

    def ipc_handle(self) -> bytes:
        """Return what `Event.from_ipc_handle` takes. It is good for as long as this event lives."""
        self._create(current_stream())
        return _C.event_handle(self.event_id)

    def _create(self, stream: torch.Stream) -> None:
        """As in CUDA, its first use gives it a device. PyTorch makes it only for a record."""
        with self._creating:
            if not self.event_id:
                super().record(stream)
                _C.share_event(self.event_id)


def _wrap(device: int, stream_id: int) -> Stream:
    return cast(Stream, _torch_private.stream_from_id(Stream, device, stream_id))


def current_stream(device: Device = None) -> Stream:
    """Return the stream on which this thread queues work for `device`."""
    index = device_index(device)
    return _wrap(index, _C.current_stream(index))


def default_stream(device: Device = None) -> Stream:
    """Return the stream that is current until another is chosen."""
    return _wrap(device_index(device), 0)


class ExternalStream(Stream):
    """The stream whose `native_handle` is `stream_ptr`. As in CUDA, 0 is the default stream."""

    def __new__(cls, stream_ptr: int, device: Device = None) -> "ExternalStream":
        index = device_index(device)
        is_address = isinstance(stream_ptr, int) and 0 < stream_ptr < 2**64
        found = _C.stream_with_handle(index, stream_ptr) if is_address else None
        if found is None and stream_ptr != 0:
            raise ValueError(f"{stream_ptr!r} is the handle of no stream of mapdev:{index}")
        return cast(ExternalStream, _torch_private.stream_from_id(cls, index, found or 0))


def get_stream_from_external(data_ptr: int, device: Device = None) -> Stream:
    """Return the stream whose `native_handle` is `data_ptr`."""
    return ExternalStream(data_ptr, device)


def set_stream(stream: torch.Stream | None) -> None:
    """Make `stream` and its device current for this thread. None does nothing."""
    if stream is not None:
        index = device_index(stream.device)
        _C.exchange_stream(index, stream.stream_id)
        _C.exchange_device(index)


class StreamContext:
    """Make `stream` and its device current inside a `with` block. None does nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream
        self._outer: list[tuple[Stream, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._outer.append((current_stream(self.stream.device), current_stream()))
            set_stream(self.stream)

    def __exit__(self, *exception: Any) -> None:
        if self.stream is not None:
            for outer in self._outer.pop():
                set_stream(outer)


def stream(stream: torch.Stream | None) -> StreamContext:
    """Return a context manager that makes `stream` current inside a `with` block."""
    return StreamContext(stream)
