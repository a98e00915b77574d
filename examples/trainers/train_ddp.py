"""Plain DistributedDataParallel, with DataLoader workers and torch.save."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import common
from common import say
from stop_request import StopRequest
from torch_data import new_loader, new_model
from torch_world import join_world, leave_world

CHECKPOINT = common.CHECKPOINT_DIR / "checkpoint.pt"
# Stands in for the time that a large model takes to write.
SAVE_SECONDS = float(os.environ.get("SAVE_SECONDS", "0"))


def save(step: int, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """Writes beside the checkpoint and renames, so a kill never leaves half of one."""
    CHECKPOINT.parent.mkdir(parents=True, exist_ok=True)
    partial = CHECKPOINT.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, file)
        time.sleep(SAVE_SECONDS)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(CHECKPOINT)
    say(f"saved step {step}")


def train(device: torch.device) -> int:
    rank = dist.get_rank()
    model = new_model().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=common.LEARNING_RATE, momentum=common.MOMENTUM)
    step = 0
    if CHECKPOINT.exists():
        state = torch.load(CHECKPOINT, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]

    parallel_model = DistributedDataParallel(model)
    batches = iter(new_loader(rank, step))
    stop = StopRequest()
    stopping = False
    while step < common.STEPS and not stopping:
        inputs, targets = next(batches)
        stop.begin_step()
        loss = torch.nn.functional.mse_loss(parallel_model(inputs.to(device)), targets.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        say(f"rank {rank} step {step} loss {loss.item():.6f}")
        time.sleep(common.STEP_SECONDS)
        stopping = stop.end_step(device)
        if stopping or step % common.SAVE_EVERY_STEPS == 0:
            if rank == 0:
                save(step, model, optimizer)
            # A launcher ends the rest of its processes soon after one has exited with an error.
            dist.barrier()

    if step < common.STEPS:
        return common.STOPPED
    common.say_finished(rank, step, model.weight.detach().cpu())
    return 0


def main() -> int:
    status = train(join_world())
    leave_world()
    return status


if __name__ == "__main__":
    sys.exit(main())
