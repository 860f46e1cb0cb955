"""
Usage: heartbeat.py SOCKET. An asyncio server, and in a child its client at a fixed rate.

It prints a line for each request, and how late each heartbeat was. One of those is on the loop that
serves, and one on a loop that does nothing else.
"""
import asyncio
import hashlib
import json
import os
import socket
import sys
import threading
import time

BEAT_SECONDS = 2
REQUESTS_PER_SECOND = 200


async def beat(name):
    while True:
        due = time.monotonic() + BEAT_SECONDS
        await asyncio.sleep(BEAT_SECONDS)
        os.write(2, f"late {name} {time.monotonic() - due:.3f}\n".encode())


async def answer(reader, writer):
    async for line in reader:
        text = json.dumps({str(number): line.decode() for number in range(300)})
        writer.write(hashlib.sha256(text.encode()).hexdigest().encode() + b"\n")
        os.write(1, b"served\n")


async def serve(listener):
    async with await asyncio.start_unix_server(answer, sock=listener):
        await beat("serving")


def ask_for_ever():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        due = time.monotonic()
        while connection.send(b"request\n") and connection.recv(99):
            due += 1 / REQUESTS_PER_SECOND
            time.sleep(max(due - time.monotonic(), 0))


server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
if os.fork() == 0:
    ask_for_ever()
else:
    threading.Thread(target=lambda: asyncio.run(beat("idle")), daemon=True).start()
    asyncio.run(serve(server))
