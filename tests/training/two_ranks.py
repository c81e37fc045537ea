"""Start a module of the tests in two processes with torchrun, on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def torchrun(module, *arguments, cwd=Path(__file__).parents[2]):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", module]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    result = subprocess.run(
        [*command, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr[-3_000:]
    return result
