#!/usr/bin/env python3
"""Prints a job's story as it happens, and exits 0 if the job completes.

    NATS_URL=nats://user:password@host:4222 follow.py NAMESPACE JOB

Start it before submitting the job. It needs only Python, as the NATS protocol
is lines of text. For TLS, replay or reconnects, use a client library.
"""
import json
import os
import socket
import sys
from urllib.parse import unquote, urlsplit

if len(sys.argv) != 3:
    sys.exit(__doc__)
namespace, job = sys.argv[1], sys.argv[2].replace(".", "_")
url = urlsplit(os.environ.get("NATS_URL", "nats://127.0.0.1:4222"))

login = {"verbose": False}
if url.password:
    login.update({"user": unquote(url.username), "pass": unquote(url.password)})
elif url.username:
    login["auth_token"] = unquote(url.username)

server = socket.create_connection((url.hostname, url.port or 4222))
server.sendall(f"CONNECT {json.dumps(login)}\r\nSUB basalt.v1.*.*.{namespace}.{job} 1\r\nPING\r\n".encode())
lines = server.makefile("rb")
seen = set()  # An event can arrive twice.

for line in lines:
    if line.startswith(b"PING"):
        server.sendall(b"PONG\r\n")
    elif line.startswith(b"PONG"):
        print("listening", flush=True)
    elif line.startswith(b"-ERR"):
        sys.exit(line.decode().strip())
    elif line.startswith(b"MSG"):
        event = json.loads(lines.read(int(line.split()[-1]) + 2))
        if event["id"] in seen:
            continue
        seen.add(event["id"])
        kind, data = event["type"].removeprefix("sh.basalt.").removesuffix(".v1"), event["data"]
        # A message may hold a user's text: repr keeps it from steering the terminal.
        print(event["time"][11:19], kind, data.get("cause", ""), repr(data.get("message", "")), flush=True)
        if kind in ("job.completed", "job.failed", "job.terminated", "job.rejected", "job.deleted"):
            sys.exit(0 if kind == "job.completed" else 1)
sys.exit("the server closed the connection")
