"""Checks the `dlpack` example with other libraries' tensors: no copies, the order of streams, and no leaks.

usage: check_dlpack.py LIBRARY PEER...      with peers from numpy, torch, torch-cuda, cupy and jax
"""

import gc
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parent.parent / "crates/warpline/examples/dlpack"))
import warpline_example as example
from warpline_example import Array

# So many steps of `relax` take tens of milliseconds on a GPU, and end exactly at the target.
SLOW = 3_000_000
# PyTorch's and CuPy's kernels wait for this many cycles.
CYCLES = 100_000_000


class Peer:
    """NumPy, and what the checks need of any library."""

    module: Any = np
    device = (1, 0)
    types: tuple[str, ...] = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
    types += ("complex64", "complex128")
    reverses = True

    def array(self, values: Any, dtype: str = "float32") -> Any:
        return self.module.array(values).astype(dtype)

    def host(self, tensor: Any) -> Any:
        return np.array(tensor)

    def pointer(self, tensor: Any) -> int:
        return int(tensor.ctypes.data)

    def watched(self, shape: tuple[int, ...]) -> tuple[Any, Callable[[], bool]]:
        """A tensor, and a test of whether its memory has been freed."""
        tensor = self.array(np.zeros(shape))
        reference = weakref.ref(tensor)
        return tensor, lambda: reference() is None


class Torch(Peer):
    types = (*Peer.types, "bfloat16")
    reverses = False
    place = "cpu"

    def __init__(self) -> None:
        import torch

        self.module = torch

    def array(self, values: Any, dtype: str = "float32") -> Any:
        return self.module.tensor(np.array(values)).to(getattr(self.module, dtype)).to(self.place)

    def host(self, tensor: Any) -> Any:
        return (tensor.float() if tensor.dtype == self.module.bfloat16 else tensor).cpu().numpy().copy()

    def pointer(self, tensor: Any) -> int:
        return int(tensor.data_ptr())

    def watched(self, shape: tuple[int, ...]) -> tuple[Any, Callable[[], bool]]:
        memory, is_freed = Peer().watched(shape)
        return self.module.from_numpy(memory), is_freed


class Gpu(Peer):
    """A library with streams."""

    device = (2, 0)

    def stream(self) -> Any:
        """A new stream, which `with` makes current, and which gives its handle."""
        raise NotImplementedError

    def stall(self) -> None:
        """Queues a slow kernel."""
        raise NotImplementedError

    def is_idle(self) -> bool:
        """Whether the current stream has run all its work."""
        raise NotImplementedError

    def allocated(self) -> int:
        raise NotImplementedError

    def watched(self, shape: tuple[int, ...]) -> tuple[Any, Callable[[], bool]]:
        before = self.allocated()
        return self.array(np.zeros(shape)), lambda: self.allocated() <= before


class TorchCuda(Gpu, Torch):
    place = "cuda"

    @contextmanager
    def stream(self) -> Iterator[int]:
        with self.module.cuda.stream(self.module.cuda.Stream()):
            yield self.module.cuda.current_stream().cuda_stream

    def stall(self) -> None:
        self.module.cuda._sleep(CYCLES)

    def is_idle(self) -> bool:
        return bool(self.module.cuda.current_stream().query())

    def allocated(self) -> int:
        return int(self.module.cuda.memory_allocated())


class Cupy(Gpu):
    def __init__(self) -> None:
        import cupy

        self.module = cupy
        body = f"for (long long start = clock64(); clock64() - start < {CYCLES};);"
        self.spin = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {body} }}', "spin")

    def array(self, values: Any, dtype: str = "float32") -> Any:
        return self.module.array(np.array(values).astype(dtype))

    def host(self, tensor: Any) -> Any:
        return tensor.get()

    def pointer(self, tensor: Any) -> int:
        return int(tensor.data.ptr)

    @contextmanager
    def stream(self) -> Iterator[int]:
        # It is destroyed when the block ends.
        with self.module.cuda.Stream(non_blocking=True) as stream:
            yield stream.ptr

    def stall(self) -> None:
        self.spin((1,), (1,), ())

    def is_idle(self) -> bool:
        return bool(self.module.cuda.get_current_stream().done)

    def allocated(self) -> int:
        return int(self.module.get_default_memory_pool().used_bytes())


def same(found: Any, expected: Any) -> None:
    assert np.shape(found) == np.shape(expected) and np.array_equal(found, expected), (found, expected)


@contextmanager
def refused(words: str, kind: type[Exception] = example.Error) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no error with {words!r}")


def eventually(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()


def a_kernel_writes_in_place(peer: Peer) -> None:
    for dtype in (name for name in peer.types if "float" in name):
        x, targets = peer.array([[0, 4, 8], [12, 16, 20]], dtype), peer.array([4, 0, 8], dtype)
        y = peer.module.from_dlpack(Array(x).relax(Array(targets), steps=2))
        assert peer.pointer(y) == peer.pointer(x) and y.dtype == x.dtype
        same(peer.host(x), [[3, 1, 8], [6, 4, 11]])


def each_type_gives_a_new_output(peer: Peer) -> None:
    rows = Array(peer.array([2, 0, 2], "int64"))
    for dtype in peer.types:
        table = peer.array(np.arange(12).reshape(3, 4) % 5 * (1 + 2j if "complex" in dtype else 1), dtype)
        taken = Array(table).take(rows)
        first, second = peer.module.from_dlpack(taken), peer.module.from_dlpack(taken)
        del taken
        assert peer.pointer(first) == peer.pointer(second) and first.dtype == table.dtype
        same(peer.host(first), peer.host(table)[[2, 0, 2]])


def slices_are_written_and_nothing_else(peer: Peer) -> None:
    parts: list[Callable[[Any], Any]] = [lambda x: x[1:], lambda x: x[2:7, 1:], lambda x: x[::2, 3::5].T]
    parts += [lambda x: x[::-1, 30:2:-3]] if peer.reverses else []
    for dtype in "float16", "float32":
        for part in parts:
            expected = np.arange(9 * 37).reshape(9, 37) * 2.0
            x, zero = peer.array(expected, dtype), peer.array(0, dtype)
            shared = Array(part(x)).relax(Array(zero))
            y, row = (
                peer.module.from_dlpack(it) for it in (shared, shared.take(Array(peer.array([1], "int64"))))
            )
            part(expected)[...] /= 2
            assert peer.pointer(y) == peer.pointer(part(x))
            same(peer.host(x), expected)
            same(peer.host(y), part(expected))
            same(peer.host(row), part(expected)[[1]])


def overlapping_arguments_are_as_if_copied(peer: Peer) -> None:
    values = np.arange(64.0 * 64).reshape(64, 64)
    x = peer.array(values)
    same(peer.host(peer.module.from_dlpack(Array(x).relax(Array(x.T)))), (values + values.T) / 2)


def scalars_and_empty_tensors_come_back(peer: Peer) -> None:
    for values in np.array(7.0), np.zeros((0, 3)), np.zeros((3, 0)):
        same(peer.host(peer.module.from_dlpack(Array(peer.array(values)))), values)


def what_cannot_be_done_is_refused(peer: Peer) -> None:
    x = peer.array(np.ones((2, 3)))
    with refused("read-only" if peer.module is np else "at one address"):
        Array(peer.module.broadcast_to(x[0], (2, 3))).relax(Array(x))
    with refused("take it as `i16`"):
        Array(peer.array([1], "int16"))
    repeated = Array(peer.module.broadcast_to(x[0], (2, 3)))
    with refused("read-only", BufferError):
        repeated.__dlpack__()
    same(peer.host(peer.module.from_dlpack(repeated.take(Array(peer.array([1], "int64"))))), np.ones((1, 3)))
    repeated.__dlpack__(max_version=(1, 0))
    with refused("stream=0", ValueError):
        Array(x).__dlpack__(stream=0)
    same(peer.host(x), np.ones((2, 3)))


def a_panic_on_the_device_is_reported(peer: Peer) -> None:
    table = Array(peer.array([1, 2, 3]))
    with refused("out of bounds"):
        peer.module.from_dlpack(table.take(Array(peer.array([1, 3], "int64"))))
        example.synchronize()
    same(peer.host(peer.module.from_dlpack(table)), [1, 2, 3])


def deleters_run_after_the_last_use(peer: Peer) -> None:
    x, is_freed = peer.watched((256, 256))
    y = peer.module.from_dlpack(Array(x))
    unused: list[Any] = [Array(x).__dlpack__(), Array(x).__dlpack__(max_version=(1, 0))]
    del x
    example.synchronize()
    assert not is_freed()
    del y
    example.synchronize()
    assert not is_freed()
    worker = threading.Thread(target=unused.clear)
    worker.start()
    worker.join()
    example.synchronize()
    assert is_freed()


def many_round_trips_leak_nothing(peer: Peer) -> None:
    rows, live = peer.array(np.arange(64)[::-1].copy(), "int64"), example.memory(peer.device)[0]
    first, is_freed = peer.watched((64, 256))
    x, cached, trips = first, example.memory(peer.device)[1], 2000 if isinstance(peer, Gpu) else 300
    start = time.perf_counter()
    for _ in range(trips):
        x = peer.module.from_dlpack(Array(x).take(Array(rows)))
    print(f"  {(time.perf_counter() - start) / trips * 1e6:.0f} µs for two imports, a kernel and an export")
    same(peer.host(x), np.zeros((64, 256)))
    del x, first
    example.synchronize()
    assert is_freed() and example.memory(peer.device)[0] == live, example.memory(peer.device)
    assert example.memory(peer.device)[1] - cached <= 32 << 20, example.memory(peer.device)


def warm(peer: Gpu) -> tuple[Any, Any]:
    """Zeros and sevens. Each kernel that the checks use has been loaded, which can wait for the GPU."""
    x, sevens = peer.array(np.zeros((64, 64))), peer.array(np.full((64, 64), 7))
    peer.module.from_dlpack(Array(x).relax(Array(x * 1)).take(Array(peer.array(np.arange(64), "int64"))))
    x += x
    peer.stall()
    peer.host(x)
    example.synchronize()
    return x, sevens


def warpline_waits_for_the_producer(peer: Gpu) -> None:
    x, sevens = warm(peer)
    zeros = peer.array(np.zeros((64, 64)))
    with peer.stream():
        peer.stall()
        zeros += sevens
        shared = Array(x).relax(Array(zeros))
        assert not peer.is_idle(), "the host waited"
    same(peer.host(peer.module.from_dlpack(shared)), np.full((64, 64), 3.5))


def the_consumer_waits_for_warpline(peer: Gpu) -> None:
    for is_default in True, False:
        x, sevens = warm(peer)
        shared = Array(x).relax(Array(sevens), SLOW)
        if is_default:
            same(peer.host(peer.module.from_dlpack(shared) * 1), np.full((64, 64), 7))
            continue
        with peer.stream():
            y = peer.module.from_dlpack(shared)
            assert not peer.is_idle(), "the host waited"
            same(peer.host(y * 1), np.full((64, 64), 7))


def kernels_run_on_the_peers_stream(peer: Gpu) -> None:
    x, sevens = warm(peer)
    with peer.stream() as stream:
        peer.stall()
        x += sevens
        Array(x, stream).relax(Array(x * 1, stream), SLOW).relax(Array(sevens * 3, stream))
        assert not peer.is_idle(), "the host waited"
        same(peer.host(x * 1), np.full((64, 64), 14))
    Array(x, 0).relax(Array(sevens, 0), SLOW)
    same(peer.host(x * 1), np.full((64, 64), 7))


def an_input_is_kept_until_its_kernel_has_run(peer: Gpu) -> None:
    _, sevens = warm(peer)
    targets = Array(sevens)
    x, is_freed = peer.watched((64, 64))
    Array(x).relax(targets, 10 * SLOW)
    del x
    time.sleep(0.02)
    assert not is_freed()
    assert eventually(is_freed), "it needs no further call"


def an_output_is_not_reused_while_the_consumer_reads_it(peer: Gpu) -> None:
    x, sevens = warm(peer)
    rows, zeros = Array(peer.array(np.arange(64), "int64")), Array(peer.array(np.zeros((64, 64))))
    y = peer.module.from_dlpack(Array(sevens).take(rows))
    address = peer.pointer(y)
    peer.host(y)
    # Warpline is never told of this stream.
    with peer.stream():
        peer.stall()
        x += y
        del y
        zeros.take(rows).__dlpack__()
        assert not peer.is_idle(), "the host waited"
        others = [zeros.take(rows) for _ in range(300)]
        same(peer.host(x), np.full((64, 64), 7))
    example.synchronize()
    others += [zeros.take(rows) for _ in range(300)]
    assert address in [peer.pointer(peer.module.from_dlpack(other)) for other in others], "it is reused later"


def torch_can_capture_graphs_meanwhile(peer: TorchCuda) -> None:
    torch = peer.module
    x, sevens = warm(peer)
    y = torch.from_dlpack(Array(sevens).take(Array(peer.array([0], "int64"))))
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    Array(x).relax(Array(sevens), 10 * SLOW)
    with torch.cuda.stream(stream):
        graph.capture_begin()
        del y
        sevens.new_zeros(3)
        with refused("capturing"):
            Array(x, stream.cuda_stream)
        time.sleep(0.05)
        graph.capture_end()
    graph.replay()


def pinned_tensors_are_the_hosts(peer: TorchCuda) -> None:
    x = peer.module.zeros(2, 2).pin_memory()
    Array(x).relax(Array(peer.module.ones(2)))
    same(x.numpy(), np.full((2, 2), 0.5))


def other_kinds_of_memory_are_shared(peer: Cupy) -> None:
    cupy = peer.module
    for allocate in cupy.cuda.malloc_managed, cupy.cuda.malloc_async:
        x = cupy.ndarray((3, 5), "float32", allocate(60))
        x.set(np.ones((3, 5), "float32"))
        y = cupy.from_dlpack(Array(x).relax(Array(peer.array(3))))
        assert peer.pointer(y) == peer.pointer(x)
        same(y.get(), np.full((3, 5), 2))


def jax_shares_in_both_directions() -> None:
    import jax

    jax.config.update("jax_enable_x64", True)
    rows = Array(jax.numpy.array([2, 0], "int64"))
    for dtype in *Peer.types, "bfloat16":
        table = jax.numpy.array(np.arange(12).reshape(3, 4) % 5, dtype)
        assert jax.dlpack.from_dlpack(Array(table)).unsafe_buffer_pointer() == table.unsafe_buffer_pointer()
        taken = Array(table).take(rows)
        first, second = jax.dlpack.from_dlpack(taken), jax.dlpack.from_dlpack(taken)
        assert first.unsafe_buffer_pointer() == second.unsafe_buffer_pointer() and first.dtype == table.dtype
        same(np.array(first), np.array(table)[[2, 0]])
    # JAX's arrays are not to be written, so the kernel gets one of Warpline's.
    steps = SLOW if jax.default_backend() == "gpu" else 100
    counted = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, x: jax.numpy.roll(x, 1) + 1, x))
    zeros = jax.numpy.zeros((3, 64), "float32")
    for _ in range(2):
        relaxed = Array(zeros).take(rows).relax(Array(counted(zeros[:2])), steps)
        same(np.array(jax.dlpack.from_dlpack(relaxed) * 2), np.full((2, 64), 4000))


EVERY: list[Callable[..., None]] = [
    a_kernel_writes_in_place,
    each_type_gives_a_new_output,
    slices_are_written_and_nothing_else,
    overlapping_arguments_are_as_if_copied,
    scalars_and_empty_tensors_come_back,
    what_cannot_be_done_is_refused,
    a_panic_on_the_device_is_reported,
    deleters_run_after_the_last_use,
    many_round_trips_leak_nothing,
]
STREAMS: list[Callable[..., None]] = [
    warpline_waits_for_the_producer,
    the_consumer_waits_for_warpline,
    kernels_run_on_the_peers_stream,
    an_input_is_kept_until_its_kernel_has_run,
    an_output_is_not_reused_while_the_consumer_reads_it,
]
PEERS: dict[str, tuple[Callable[[], list[Peer]], list[Callable[..., None]]]] = {
    "numpy": (lambda: [Peer()], EVERY),
    "torch": (lambda: [Torch()], EVERY),
    "torch-cuda": (
        lambda: [TorchCuda()],
        [*EVERY, *STREAMS, pinned_tensors_are_the_hosts, torch_can_capture_graphs_meanwhile],
    ),
    "cupy": (lambda: [Cupy()], [*EVERY, *STREAMS, other_kinds_of_memory_are_shared]),
    "jax": (list, [jax_shares_in_both_directions]),
}


def main() -> int:
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= set(PEERS):
        print(__doc__, file=sys.stderr)
        return 2
    example.load(str(Path(sys.argv[1]).resolve()))
    failures = 0
    for name in sys.argv[2:]:
        make_arguments, checks = PEERS[name]
        arguments = make_arguments()
        for check in checks:
            try:
                check(*arguments)
                print(f"ok: {name}: {check.__name__}", flush=True)
            except (AssertionError, BufferError, RuntimeError, TypeError, ValueError):
                failures += 1
                print(f"FAILED: {name}: {check.__name__}\n{traceback.format_exc()}", flush=True)
            gc.collect()
            example.synchronize()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
