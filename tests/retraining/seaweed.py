"""A real S3 server on loopback: SeaweedFS's `weed`."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

ACCESS_KEY, SECRET_KEY, REGION, BUCKET = "DUMMYACCESSKEY", "dummy-secret-of-the-tests", "us-east-1", "clicks"
_PORTS = [f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
_START_SECONDS = 120


@dataclass(frozen=True)
class S3:
    port: int

    def uri(self, path, secret=SECRET_KEY):
        options = f"region={REGION}&scheme=http&endpoint_override=127.0.0.1:{self.port}"
        return f"s3://{ACCESS_KEY}:{secret}@{BUCKET}/{path}?{options}"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running_server():
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    # Not pytest's folder: the path of a Unix socket has to be short.
    with tempfile.TemporaryDirectory() as folder:
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "s3.port.iceberg": 0,
            "dir": folder,
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "filer.localSocket": f"{folder}/filer.sock",
            "master.volumeSizeLimitMB": 512,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
        }
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                yield _once_writable(S3(ports["s3.port"]), server)
            finally:
                server.kill()


def _once_writable(s3, server):
    client, _ = fs.FileSystem.from_uri(s3.uri("") + "&allow_bucket_creation=true")
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", s3.port)).close()
            client.create_dir(BUCKET)
            with client.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(bytes(4096))
            return s3
        time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start (exit status {server.poll()})")
