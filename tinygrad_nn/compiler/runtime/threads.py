"""Worker threads for the pieces of large statements.

The caller publishes a record of pieces, runs the first, and then takes others like any worker, so
it never waits for one to wake. A worker spins for a moment after its last piece, and then sleeps on
a lock. The caller holds the GIL, so there is one caller at a time.

ARM reorders what x86 does not, so the order rests on these pairs of a release and an acquire:

    unclaimed   The caller stores it after the job, and a worker reads the job after its claim.
                A claim made on a stale count succeeds only if that is the present job's count too.
    unfinished  A worker lowers it after its writes. Each change is a read-modify-write, so the
                caller that reads 0 sees the writes of all workers, and not just of the last.
    a state     Only the caller ends ABSENT or ASLEEP, and only the worker ends AWAKE. A worker
                that falls asleep unseen misses one job, which the others then do.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import time

from ..cpython import c_function, constant, keep_forever
from ..llvm.library import Library, started
from ..llvm.turns import JUMP
from ..machine import host

MOST_THREADS = 256
_SPINS_BETWEEN_YIELDS = 200
_SPINS = 20_000  # about half a millisecond
_ABSENT, _AWAKE, _ASLEEP = range(3)
_UNCLAIMED, _UNFINISHED, _JOB, _CALL_ARRAYS = (
    f"getelementptr (i64, ptr @board, i64 {word})" for word in range(4)
)


class _Worker(ctypes.Structure):
    _fields_ = (("lock", ctypes.c_void_p), ("state", ctypes.c_int64), ("id", ctypes.c_uint32))


def _yield_function() -> str:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return constant(ctypes.cast(function, ctypes.c_void_p).value)


def _text() -> str:
    # ARM's own `yield` takes no time on most cores, and `isb` about as long as x86's `pause`.
    pauses = {"x86_64": "llvm.x86.sse2.pause()", "aarch64": "llvm.aarch64.isb(i32 15)"}
    architecture = host().triple.partition("-")[0].replace("arm64", "aarch64")
    relax = pauses.get(architecture, "llvm.donothing()")
    return f"""
%Worker = type {{ptr, i64, i32}}
; All that a job changes is in one cache line, since each line takes time to pass between cores.
@board = global [8 x i64] zeroinitializer, align 64
@worker_count = global i64 0, align 64
@is_dismissed = global i64 0
@workers = global [{MOST_THREADS} x %Worker] zeroinitializer
declare void @{relax.replace(" 15", "")}

; One turn of waiting. On a busy machine, the thread that is waited for may need this very core.
define internal i64 @idle(i64 %spins) {{
start:
  call void @{relax}
  %more = add i64 %spins, 1
  %turn = urem i64 %more, {_SPINS_BETWEEN_YIELDS}
  %is_due = icmp eq i64 %turn, 0
  br i1 %is_due, label %yield, label %done
yield:
  call i32 {_yield_function()}()
  br label %done
done:
  ret i64 %more
}}

; Runs a piece's records. That of a loop's turn ends with how far it may jump.
define internal void @run(ptr %job, ptr %call_arrays, i64 %piece) {{
start:
  %starts = getelementptr i64, ptr %job, i64 3
  %start.at = getelementptr i64, ptr %starts, i64 %piece
  %from = load i64, ptr %start.at
  %first = getelementptr i64, ptr %job, i64 %from
  br label %each_record
each_record:
  %record = phi ptr [%first, %start], [%next, %each_record]
  %kernel = load ptr, ptr %record
  %status = call i32 %kernel(ptr %record, ptr %call_arrays)
  %length.at = getelementptr i64, ptr %record, i64 1
  %length = load i64, ptr %length.at
  %end = getelementptr i64, ptr %record, i64 %length
  %jump.at = getelementptr i64, ptr %end, i64 -1
  %jump = load i64, ptr %jump.at
  %is_jump = icmp eq i32 %status, {JUMP}
  %step = select i1 %is_jump, i64 %jump, i64 %length
  %next = getelementptr i64, ptr %record, i64 %step
  %following = load ptr, ptr %next
  %is_last = icmp eq ptr %following, null
  br i1 %is_last, label %finish, label %each_record
finish:
  ret void
}}

; Runs one piece, if any is left. The job cannot change while a claimed piece is unfinished.
define internal i1 @help() {{
start:
  br label %look
look:
  %left = load atomic i64, ptr {_UNCLAIMED} monotonic, align 8
  %is_any = icmp sgt i64 %left, 0
  br i1 %is_any, label %claim, label %idle
claim:
  %piece = sub i64 %left, 1
  %attempt = cmpxchg ptr {_UNCLAIMED}, i64 %left, i64 %piece acq_rel monotonic
  %is_mine = extractvalue {{i64, i1}} %attempt, 1
  br i1 %is_mine, label %run, label %look
run:
  %job = load ptr, ptr {_JOB}
  %call_arrays = load ptr, ptr {_CALL_ARRAYS}
  call void @run(ptr %job, ptr %call_arrays, i64 %piece)
  atomicrmw sub ptr {_UNFINISHED}, i64 1 release
  ret i1 true
idle:
  ret i1 false
}}

; Wakes a worker if it is asleep. Returns whether it has a thread.
define internal i1 @wake(ptr %worker) {{
start:
  %state.at = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %state = load atomic i64, ptr %state.at acquire, align 8
  %is_there = icmp ne i64 %state, {_ABSENT}
  %is_asleep = icmp eq i64 %state, {_ASLEEP}
  br i1 %is_asleep, label %release, label %done
release:
  store atomic i64 {_AWAKE}, ptr %state.at release, align 8
  %lock = load ptr, ptr %worker
  call void {c_function("PyThread_release_lock")}(ptr %lock)
  br label %done
done:
  ret i1 %is_there
}}

; Gives a worker a lock and a thread. If the system has no thread to give, the others do its share.
define internal void @hire(ptr %worker) {{
start:
  %old_lock = load ptr, ptr %worker
  %is_new = icmp eq ptr %old_lock, null
  br i1 %is_new, label %equip, label %launch
equip:
  %lock = call ptr {c_function("PyThread_allocate_lock")}()
  call i32 {c_function("PyThread_acquire_lock")}(ptr %lock, i32 0)
  store ptr %lock, ptr %worker
  br label %launch
launch:
  %state.at = getelementptr %Worker, ptr %worker, i64 0, i32 1
  store atomic i64 {_AWAKE}, ptr %state.at release, align 8
  %thread = call i32 {c_function("PyThread_start_new_thread")}(ptr @serve, ptr %worker)
  %has_failed = icmp eq i32 %thread, -1
  br i1 %has_failed, label %undo, label %done
undo:
  store atomic i64 {_ABSENT}, ptr %state.at release, align 8
  br label %done
done:
  ret void
}}

; The kernel of a parallel record: function, length, piece count, each piece's start, the pieces.
; A piece is a run of records, and then a 0.
define i32 @share(ptr %record, ptr %call_arrays) {{
start:
  %count.at = getelementptr i64, ptr %record, i64 2
  %count = load i64, ptr %count.at
  %workers = load i64, ptr @worker_count
  %others = sub i64 %count, 1
  store ptr %record, ptr {_JOB}
  store ptr %call_arrays, ptr {_CALL_ARRAYS}
  store atomic i64 %others, ptr {_UNFINISHED} monotonic, align 8
  store atomic i64 %others, ptr {_UNCLAIMED} release, align 8
  br label %each_worker
each_worker:
  %number = phi i64 [0, %start], [%next, %look], [%next, %hire]
  %next = add i64 %number, 1
  %exists = icmp slt i64 %number, %workers
  %is_needed = icmp slt i64 %next, %count
  %is_left = and i1 %exists, %is_needed
  br i1 %is_left, label %look, label %own
look:
  %worker = getelementptr %Worker, ptr @workers, i64 %number
  %is_there = call i1 @wake(ptr %worker)
  br i1 %is_there, label %each_worker, label %hire
hire:
  call void @hire(ptr %worker)
  br label %each_worker
own:
  call void @run(ptr %record, ptr %call_arrays, i64 %others)
  br label %work
work:
  %helped = call i1 @help()
  br i1 %helped, label %work, label %wait
wait:
  %spins = phi i64 [0, %work], [%more, %rest]
  %unfinished = load atomic i64, ptr {_UNFINISHED} acquire, align 8
  %is_done = icmp eq i64 %unfinished, 0
  br i1 %is_done, label %done, label %rest
rest:
  %more = call i64 @idle(i64 %spins)
  br label %wait
done:
  ret i32 0
}}

define internal void @serve(ptr %worker) {{
start:
  %lock = load ptr, ptr %worker
  %state.at = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %id.at = getelementptr %Worker, ptr %worker, i64 0, i32 2
  %id = call i32 {c_function("PyThread_get_thread_native_id")}()
  store i32 %id, ptr %id.at
  br label %spin
spin:
  %spins = phi i64 [0, %start], [0, %sleep], [0, %spin], [%more, %rest]
  %helped = call i1 @help()
  br i1 %helped, label %spin, label %listen
listen:
  %dismissed = load atomic i64, ptr @is_dismissed monotonic, align 8
  %may_stay = icmp eq i64 %dismissed, 0
  br i1 %may_stay, label %rest, label %leave
rest:
  %more = call i64 @idle(i64 %spins)
  %is_bored = icmp eq i64 %more, {_SPINS}
  br i1 %is_bored, label %sleep, label %spin
sleep:
  store atomic i64 {_ASLEEP}, ptr %state.at release, align 8
  call i32 {c_function("PyThread_acquire_lock")}(ptr %lock, i32 1)
  br label %spin
leave:
  store atomic i64 {_ABSENT}, ptr %state.at release, align 8
  ret void
}}

; Ends a worker's thread, if it has one.
define void @dismiss(ptr %worker) {{
start:
  store atomic i64 1, ptr @is_dismissed monotonic, align 8
  br label %wait
wait:
  %spins = phi i64 [0, %start], [%more, %wait]
  %more = call i64 @idle(i64 %spins)
  %is_there = call i1 @wake(ptr %worker)
  br i1 %is_there, label %wait, label %done
done:
  store atomic i64 0, ptr @is_dismissed monotonic, align 8
  ret void
}}
"""


def pool_library() -> Library:
    """The pool's code, which starts to compile on the first call."""
    return started(_text())


class Pool:
    """The workers. They run no Python, so they need neither the GIL nor a shutdown.

    A worker gets its thread when a job first needs it, and again after a fork.
    """

    def __init__(self) -> None:
        self._library = library = pool_library()
        self.share: int = library.function("share")
        self._dismiss = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(library.function("dismiss"))
        self._count = ctypes.c_int64.from_address(library.variable("worker_count"))
        self._workers = (_Worker * MOST_THREADS).from_address(library.variable("workers"))
        keep_forever(self)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._end_threads, after_in_child=self._start_afresh)

    def grow(self, threads: int) -> None:
        """Have enough workers for this many threads, counting the caller's."""
        self._count.value = max(self._count.value, min(threads, MOST_THREADS) - 1)

    def _end_threads(self) -> None:
        """Python warns of a fork in a process that has other threads."""
        for worker in (worker for worker in self._workers if worker.lock):
            self._dismiss(ctypes.byref(worker))
            for _ in range(1000):  # Linux counts a thread for a moment after its last instruction
                if not os.path.exists(f"/proc/self/task/{worker.id}"):
                    break
                time.sleep(0.001)
            worker.id = 0

    def _start_afresh(self) -> None:
        """Another of the user's threads may have run a job just before the fork."""
        ctypes.memset(self._workers, 0, ctypes.sizeof(self._workers))


pool = functools.cache(Pool)
