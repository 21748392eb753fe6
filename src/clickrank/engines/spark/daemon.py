"""The `spark.python.daemon.module` in local mode. It has the fork server run PySpark's worker daemon in its place."""

import json
import os
import socket
import sys
from importlib import import_module

SERVER_VARIABLE = "CLICKRANK_FORK_SERVER"
STANDARD_STREAMS = [0, 1, 2]


def main() -> None:
    with socket.socket(socket.AF_UNIX) as server:
        if server.connect_ex(os.environ.get(SERVER_VARIABLE, "")):
            import_module("pyspark.daemon").manager()
        socket.send_fds(server, [b"\0"], STANDARD_STREAMS)
        server.sendall(json.dumps([sys.argv, sys.path, dict(os.environ), os.getcwd()]).encode())
        server.shutdown(socket.SHUT_WR)
        server.recv(1)  # Spark takes the end of this process for that of the daemon.


if __name__ == "__main__":
    main()
