"""Runs a training script under `preload: true`: python preload.py train.py [ARGUMENT...]"""

import json
import os
import runpy
import socket
import sys
import time

# Nothing here may open a chip, which can still belong to another pod.
import torch
import torch._dynamo  # Otherwise imported when the first optimizer or DDP model is made.
import torch.distributed
import torch.nn.parallel

MASTER_WAIT_SECONDS = 10
MASTER_RETRY_SECONDS = 0.005


def await_master() -> None:
    """Ranks wake together, and torch sleeps half a second or more if it dials rank 0 a moment too early."""
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    deadline = time.monotonic() + MASTER_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            socket.create_connection(address, timeout=1).close()
            return
        except OSError:
            time.sleep(MASTER_RETRY_SECONDS)


# Blocks until this pod has a rank.
with open(os.environ["MUSTER_ASSIGNMENT"], encoding="utf-8") as assignment:
    os.environ.update(json.load(assignment))

if os.environ.get("RANK", "0") != "0":
    await_master()

sys.argv = sys.argv[1:]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
