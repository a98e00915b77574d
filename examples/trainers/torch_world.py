"""Joins and leaves the world of a PyTorch job."""

import gc
import os

import torch
import torch.distributed as dist

import common


def join_world() -> torch.device:
    device = torch.device("cpu")
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        device = torch.device(accelerator.type, int(os.environ["LOCAL_RANK"]))
        torch.accelerator.set_device_index(device)
    dist.init_process_group(dist.get_default_backend_for_device(device))
    ranks = [0] * dist.get_world_size()
    dist.all_gather_object(ranks, dist.get_rank())
    common.say_world(dist.get_rank(), ranks)
    return device


def leave_world() -> None:
    """Call it once the DDP model is out of scope. One that outlives its gloo group can deadlock as it is freed."""
    gc.collect()
    if dist.is_initialized():
        dist.destroy_process_group()
