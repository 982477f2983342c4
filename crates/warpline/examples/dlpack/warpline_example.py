"""Runs a Warpline kernel on the tensors of any library that speaks DLPack, with no copy.

    warpline_example.load("target/release/examples/libdlpack.so")
    x = torch.zeros(2, 3, device="cuda")
    y = torch.from_dlpack(Array(x).relax(Array(torch.ones_like(x)), steps=2))
    assert y.data_ptr() == x.data_ptr() and y[0, 0] == 0.75

`lib.rs` is its other half.
"""

import atexit
import ctypes
from ctypes import byref, c_bool, c_char_p, c_int, c_int32, c_size_t, c_ssize_t, c_void_p, py_object
from typing import Any, Self

OWN_STREAM = -1
"""Warpline's stream for the calling thread."""

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
# A capsule keeps the address of its name, so these must never be freed.
_NAMES = {True: b"dltensor_versioned", False: b"dltensor"}
_USED_NAMES = {True: b"used_dltensor_versioned", False: b"used_dltensor"}


def _python(name: str, returned: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(returned, *parameters)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_has_name = _python("PyCapsule_IsValid", c_int, py_object, c_char_p)
_get_pointer = _python("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename = _python("PyCapsule_SetName", c_int, py_object, c_char_p)

_library: Any = None
_destructor = 0
_devices: set[tuple[int, int]] = set()


class Error(RuntimeError):
    """What Warpline refused, or a panic on the device."""


def load(path: str) -> None:
    """Loads the shared library. Python's lock is released during each call to it."""
    global _library, _destructor
    _library = ctypes.CDLL(path)
    for name in "stream", "import", "export", "relax", "take", "synchronize", "memory", "destructor":
        getattr(_library, f"example_{name}").restype = c_void_p
    _destructor = _library.example_destructor(_has_name, _get_pointer)
    # A producer's deleter needs the interpreter, so none may be left for later.
    atexit.register(synchronize)


def _check(message: int | None, kind: type[Exception] = Error) -> None:
    if message is not None:
        text = ctypes.string_at(message).decode()
        _library.example_free_message(c_void_p(message))
        raise kind(text)


def synchronize() -> None:
    """Waits for all work, raises any kernel's panic, and gives back the tensors that are no longer needed."""
    for device in list(_devices):
        _check(_library.example_synchronize((c_int32 * 2)(*device)))


def memory(device: tuple[int, int]) -> tuple[int, int]:
    """The bytes that Warpline's own arrays hold on a DLPack device, and those that its pool keeps."""
    counts = (c_size_t * 2)()
    _check(_library.example_memory((c_int32 * 2)(*device), counts))
    return counts[0], counts[1]


class Array:
    """An array that Warpline holds. Any library's `from_dlpack` shares its memory, and waits for its work."""

    def __init__(self, tensor: Any, stream: int = OWN_STREAM) -> None:
        """Shares a tensor's memory. Work on the array goes to `stream`, which must outlive it.

        With `torch.cuda.current_stream().cuda_stream`, that work is in line with PyTorch's own.
        """
        self._handle, self._free = c_void_p(), _library.example_free
        kind, number = map(int, tensor.__dlpack_device__())
        self._device = (_CPU, 0) if kind == _PINNED else (kind, number)
        ready = c_ssize_t()
        _check(_library.example_stream((c_int32 * 2)(*self._device), c_ssize_t(stream), byref(ready)))
        _devices.add(self._device)
        try:
            capsule = tensor.__dlpack__(stream=ready.value or None, max_version=(1, 1))
        except TypeError:
            capsule = tensor.__dlpack__(stream=ready.value or None)
        is_versioned = bool(_has_name(capsule, _NAMES[True]))
        pointer = c_void_p(_get_pointer(capsule, _NAMES[is_versioned]))
        _rename(capsule, _USED_NAMES[is_versioned])
        _check(_library.example_import(pointer, c_bool(is_versioned), c_ssize_t(stream), byref(self._handle)))

    def __del__(self) -> None:
        self._free(self._handle)

    def __reduce__(self) -> str:
        raise TypeError("an Array cannot be copied or pickled: take it with from_dlpack first")

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if stream == 0:
            raise ValueError("stream=0 is ambiguous: pass None, or 1 or 2 for one of CUDA's default streams")
        if copy or dl_device not in (None, self._device):
            raise BufferError("an Array is only shared, on its own device")
        if self._device[0] == _MANAGED and stream is None:
            # The consumer may be the host, which has no stream to wait on.
            synchronize()
        is_versioned, tensor = max_version is not None and max_version[0] >= 1, c_void_p()
        is_refused = c_bool()
        message = _library.example_export(
            self._handle, c_bool(is_versioned), c_ssize_t(stream or 0), byref(tensor), byref(is_refused)
        )
        _check(message, BufferError if is_refused else Error)
        return _new_capsule(tensor, _NAMES[is_versioned], _destructor)

    def relax(self, targets: "Array", steps: int = 1) -> Self:
        """Moves each element of a matrix half of the way to its target, `steps` times, in place."""
        _check(_library.example_relax(self._handle, targets._handle, ctypes.c_uint32(steps)))
        return self

    def take(self, rows: "Array") -> "Array":
        """A new array of these rows."""
        taken = Array.__new__(Array)
        taken._handle, taken._free = c_void_p(), self._free
        taken._device = (_CUDA, self._device[1]) if self._device[0] == _MANAGED else self._device
        _check(_library.example_take(self._handle, rows._handle, byref(taken._handle)))
        return taken
