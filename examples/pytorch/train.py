"""Data-parallel training of a tiny model on synthetic data, with checkpoints."""

import gc
import hashlib
import os
import tempfile
import time
from pathlib import Path
from typing import TypedDict

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS = int(os.environ.get("STEPS", "100"))
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0.2"))
CHECKPOINT = Path(os.environ.get("CHECKPOINT_DIR", "checkpoints")) / "checkpoint.pt"
CHECKPOINT_EVERY_STEPS = 5
FEATURES = 16
BATCH_SIZE = 32


class State(TypedDict):
    step: int
    model: dict[str, torch.Tensor]
    optimizer: dict[str, object]


def say(message: str) -> None:
    # One write, so that ranks sharing a terminal do not split each other's lines.
    print(f"rank {dist.get_rank()} {message}\n", end="", flush=True)


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Depends only on the step and the rank, so a resumed run sees the same data."""
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(BATCH_SIZE, FEATURES, generator=generator)
    noise = 0.1 * torch.randn(BATCH_SIZE, 1, generator=generator)
    return inputs, inputs @ torch.linspace(-1, 1, FEATURES).unsqueeze(1) + noise


def save(state: State) -> None:
    """Writes beside the checkpoint and renames, so a kill never leaves half of one."""
    CHECKPOINT.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=CHECKPOINT.parent, suffix=".partial", delete=False) as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, CHECKPOINT)


def load() -> State | None:
    """Rank 0 reads for everyone, so all ranks resume from the same step."""
    state = [torch.load(CHECKPOINT) if dist.get_rank() == 0 and CHECKPOINT.exists() else None]
    dist.broadcast_object_list(state)
    return state[0]


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    # A single tensor: DDP reorders several after its first step, which can change the rounding of a resumed run.
    model = torch.nn.Linear(FEATURES, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    step = 0
    if state := load():
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
        say(f"resumed from step {step}")

    parallel_model = DistributedDataParallel(model)
    while step < STEPS:
        step += 1
        inputs, targets = batch(step)
        loss = torch.nn.functional.mse_loss(parallel_model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and step % CHECKPOINT_EVERY_STEPS == 0:
            save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()})
        say(f"step {step} loss {loss.item():.6f}")
        time.sleep(STEP_SECONDS)

    checksum = hashlib.sha256(repr(model.weight.tolist()).encode()).hexdigest()[:16]
    dist.barrier()
    say(f"finished at step {step} checksum {checksum}")
    # A DDP model that outlives its gloo group can deadlock as it is freed.
    del parallel_model
    gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
