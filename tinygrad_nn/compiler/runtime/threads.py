"""Worker threads for the pieces of large statements.

The caller publishes a record of pieces, and then takes pieces itself like any worker, so it never
waits for one to wake. A worker spins for a moment after its last piece, and then sleeps on a lock.
"""

from __future__ import annotations

import ctypes
import functools
import os

from ..llvm.codegen import Library
from ..machine import host

MOST_THREADS = 256
_SPINS_BETWEEN_YIELDS = 200
_SPINS = 20_000  # about half a millisecond


def python_function(name: str) -> str:
    """A function of Python's C interface, as an LLVM constant."""
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    return f"inttoptr (i64 {address} to ptr)"


def keep_forever(owner: object) -> None:
    """Native code may still be running while the interpreter shuts down, so it is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def _text() -> str:
    is_x86 = host().triple.startswith("x86")
    relax = "llvm.x86.sse2.pause()" if is_x86 else "llvm.donothing()"
    return f"""
@unclaimed = global i64 0, align 64
@unfinished = global i64 0, align 64
@job = global ptr null, align 64
@job_call_arrays = global ptr null
@worker_count = global i64 0, align 64
; For each worker: its lock, and whether it is waiting for that.
@workers = global [{MOST_THREADS} x [2 x i64]] zeroinitializer
declare void @{relax}
{"declare i32 @sched_yield()" if hasattr(os, "sched_yield") else ""}

; One turn of waiting. On a busy machine, the thread that is waited for may need this very core.
define internal i64 @idle(i64 %spins) {{
start:
  call void @{relax}
  %more = add i64 %spins, 1
  %turn = urem i64 %more, {_SPINS_BETWEEN_YIELDS}
  %is_due = icmp eq i64 %turn, 0
  br i1 %is_due, label %yield, label %done
yield:
  {"call i32 @sched_yield()" if hasattr(os, "sched_yield") else ""}
  br label %done
done:
  ret i64 %more
}}

; Runs one piece, if any is left. The job cannot change while a claimed piece is unfinished.
define internal i1 @help() {{
start:
  br label %look
look:
  %left = load atomic i64, ptr @unclaimed monotonic, align 8
  %is_any = icmp sgt i64 %left, 0
  br i1 %is_any, label %claim, label %idle
claim:
  %piece = sub i64 %left, 1
  %attempt = cmpxchg ptr @unclaimed, i64 %left, i64 %piece acq_rel monotonic
  %is_mine = extractvalue {{i64, i1}} %attempt, 1
  br i1 %is_mine, label %run, label %look
run:
  %job = load ptr, ptr @job
  %call_arrays = load ptr, ptr @job_call_arrays
  %starts = getelementptr i64, ptr %job, i64 3
  %start.at = getelementptr i64, ptr %starts, i64 %piece
  %from = load i64, ptr %start.at
  %record = getelementptr i64, ptr %job, i64 %from
  %kernel = load ptr, ptr %record
  call i32 %kernel(ptr %record, ptr %call_arrays)
  atomicrmw sub ptr @unfinished, i64 1 release
  ret i1 true
idle:
  ret i1 false
}}

; The kernel of a parallel record: function, length, piece count, each piece's start, the pieces.
define i32 @share(ptr %record, ptr %call_arrays) {{
start:
  %count.at = getelementptr i64, ptr %record, i64 2
  %count = load i64, ptr %count.at
  %workers = load i64, ptr @worker_count
  store ptr %record, ptr @job
  store ptr %call_arrays, ptr @job_call_arrays
  store atomic i64 %count, ptr @unfinished monotonic, align 8
  store atomic i64 %count, ptr @unclaimed release, align 8
  br label %each_worker
each_worker:
  %worker = phi i64 [0, %start], [%next, %look], [%next, %wake]
  %next = add i64 %worker, 1
  %exists = icmp slt i64 %worker, %workers
  %is_needed = icmp slt i64 %next, %count
  %is_left = and i1 %exists, %is_needed
  br i1 %is_left, label %look, label %work
look:
  %asleep.at = getelementptr [2 x i64], ptr @workers, i64 %worker, i64 1
  %asleep = load atomic i64, ptr %asleep.at acquire, align 8
  %is_asleep = icmp ne i64 %asleep, 0
  br i1 %is_asleep, label %wake, label %each_worker
wake:
  store atomic i64 0, ptr %asleep.at release, align 8
  %lock.at = getelementptr [2 x i64], ptr @workers, i64 %worker
  %lock = load ptr, ptr %lock.at
  call void {python_function("PyThread_release_lock")}(ptr %lock)
  br label %each_worker
work:
  %helped = call i1 @help()
  br i1 %helped, label %work, label %wait
wait:
  %spins = phi i64 [0, %work], [%more, %rest]
  %unfinished = load atomic i64, ptr @unfinished acquire, align 8
  %is_done = icmp eq i64 %unfinished, 0
  br i1 %is_done, label %done, label %rest
rest:
  %more = call i64 @idle(i64 %spins)
  br label %wait
done:
  ret i32 0
}}

define void @serve(ptr %worker) {{
start:
  %lock = load ptr, ptr %worker
  %asleep.at = getelementptr i64, ptr %worker, i64 1
  call i32 {python_function("PyThread_acquire_lock")}(ptr %lock, i32 1)
  br label %sleep
sleep:
  store atomic i64 1, ptr %asleep.at release, align 8
  call i32 {python_function("PyThread_acquire_lock")}(ptr %lock, i32 1)
  br label %spin
spin:
  %spins = phi i64 [0, %sleep], [0, %spin], [%more, %rest]
  %helped = call i1 @help()
  br i1 %helped, label %spin, label %rest
rest:
  %more = call i64 @idle(i64 %spins)
  %is_bored = icmp eq i64 %more, {_SPINS}
  br i1 %is_bored, label %sleep, label %spin
}}
"""


class Pool:
    """The workers. They run no Python, so they need neither the GIL nor a shutdown."""

    def __init__(self) -> None:
        self._library = library = Library(_text(), host())
        self.share: int = library.function("share")
        self._count = ctypes.c_int64.from_address(library.variable("worker_count"))
        keep_forever(self)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        self._count.value = 0

    def grow(self, threads: int) -> None:
        """Have enough workers for this many threads, counting the caller's."""
        pointer = ctypes.c_void_p
        new_lock = ctypes.PYFUNCTYPE(pointer)(("PyThread_allocate_lock", ctypes.pythonapi))
        signature = ctypes.PYFUNCTYPE(ctypes.c_ulong, pointer, pointer)
        start = signature(("PyThread_start_new_thread", ctypes.pythonapi))
        for number in range(self._count.value, min(threads, MOST_THREADS) - 1):
            address = self._library.variable("workers") + 16 * number
            (ctypes.c_uint64 * 2).from_address(address)[:] = [new_lock(), 0]
            start(self._library.function("serve"), address)
            self._count.value = number + 1


pool = functools.cache(Pool)
