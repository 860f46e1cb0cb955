"""
Usage: timed_waits.py LIBRARY SECONDS HOW WAIT...

Waits in each of these calls for SECONDS, again and again, and prints how each wait has ended.
HOW is `alone` for the main thread itself, or `idle` or `busy` for what that does beside them.
"""
import ctypes
import errno
import os
import platform
import pty
import select
import socket
import struct
import sys
import termios
import threading
import time

libc = ctypes.CDLL(None, use_errno=True)
library = ctypes.CDLL(sys.argv[1])
SECONDS, HOW = int(sys.argv[2]), sys.argv[3]
IO_SETUP, IO_GETEVENTS = (206, 208) if platform.machine() == "x86_64" else (0, 4)
MS, SPEC, ROOM = SECONDS * 1000, struct.pack("ll", SECONDS, 0), ctypes.create_string_buffer(256)
kept = []


def timed_socket(made):
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, SPEC)
    kept.append(made)
    return made.fileno()


def terminal():
    _, fd = pty.openpty()
    mode = termios.tcgetattr(fd)
    mode[3] &= ~termios.ICANON
    mode[6][termios.VMIN], mode[6][termios.VTIME] = 0, SECONDS * 10
    termios.tcsetattr(fd, termios.TCSANOW, mode)
    return fd


def aio_context():
    context = ctypes.c_ulong()
    assert libc.syscall(IO_SETUP, 1, ctypes.byref(context)) == 0
    return context


def semaphore():
    assert libc.unshare(0x08000000) == 0  # CLONE_NEWIPC, so that it goes with the process
    return libc.semget(0, 1, 0o600)


def listener():
    return socket.create_server(("127.0.0.1", 0))


def pair():
    kept.extend(socket.socketpair())
    return kept[-1]


CALLS = {
    "epoll_wait": lambda: (libc.epoll_create1(0), ROOM, 1, MS),
    "epoll_pwait": lambda: (libc.epoll_create1(0), ROOM, 1, MS, None),
    "sigtimedwait": lambda: (bytes(128), None, SPEC),
    "semtimedop": lambda: (semaphore(), struct.pack("Hhh", 0, -1, 0), 1, SPEC),
    "syscall": lambda: (IO_GETEVENTS, aio_context(), 1, 1, ROOM, SPEC),
    "recv": lambda: (timed_socket(pair()), ROOM, 1, 0),
    "accept": lambda: (timed_socket(listener()), None, None),
    "read": lambda: (terminal(), ROOM, 1),
    "poll": lambda: (None, 0, MS),
    "ppoll": lambda: (None, 0, SPEC, None),
    "pselect": lambda: (0, None, None, None, SPEC, None),
}


def wait_in(name):
    arguments = CALLS[name]()
    while True:
        start = time.monotonic()
        result = getattr(libc, name)(*arguments)
        is_timeout = result == 0 or ctypes.get_errno() == errno.EAGAIN
        os.write(1, f"wait {name} {is_timeout} {time.monotonic() - start:.2f}\n".encode())


os.write(1, b"ready\n")
if HOW == "alone":
    wait_in(sys.argv[4])
for each in sys.argv[4:]:
    threading.Thread(target=wait_in, args=(each,), daemon=True).start()
while HOW == "busy":
    library.big_checksum()
    os.write(1, b"step\n")
select.select([0], [], [])
