"""Runs one page's Python samples, read as JSON from standard input, in this process."""

import ast
import asyncio
import inspect
import json
import os
import sys

LOOPBACK = ("127.0.0.1", "localhost")


def allow_only(ports):
    """End the process before it looks up or connects to anything but the receivers."""

    def audit(event, arguments):
        if event == "socket.connect":
            address = arguments[1]
        elif event == "socket.getaddrinfo":
            address = arguments[:2]
        else:
            return
        if address[0] not in LOOPBACK or address[1] not in ports:
            # Raising would not do: a provider turns an exception into a result.
            print(f"a sample reached for {address}, which is no receiver", file=sys.stderr)
            os._exit(1)

    sys.modules["uvloop"] = None  # its sockets raise no audit events
    sys.addaudithook(audit)


def main():
    job = json.load(sys.stdin)
    allow_only(job["ports"])
    namespace = {"__name__": "__main__"}
    with asyncio.Runner() as runner:
        for line, text in job["samples"]:
            source = "\n" * line + text  # so that a traceback gives the line in the page
            code = compile(source, job["page"], "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(outcome := eval(code, namespace)):
                runner.run(outcome)


if __name__ == "__main__":
    main()
