"""The settings, data and output that all the trainers share."""

import hashlib
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

CHECKPOINT_DIR = Path(os.environ.get("CHECKPOINT_DIR", "checkpoints")).absolute()
STEPS = int(os.environ.get("STEPS", "300"))
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0.2"))
SAVE_EVERY_STEPS = int(os.environ.get("SAVE_EVERY_STEPS", "20"))
FEATURES = 16
BATCH_SIZE = 32
LEARNING_RATE = 0.01
MOMENTUM = 0.9
# As a shell gives for SIGTERM. Exiting with 0 would say that training has finished.
STOPPED = 143


def batch(step: int, rank: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Depends only on the step and the rank, so a resumed run sees the same data."""
    random = np.random.default_rng([step, rank])
    inputs = random.normal(size=(BATCH_SIZE, FEATURES))
    targets = inputs @ np.linspace(-1, 1, FEATURES) + random.normal(scale=0.1, size=BATCH_SIZE)
    return inputs.astype(np.float32), targets.astype(np.float32)[:, None]


def say(message: str) -> None:
    # One write, so that processes which share a log do not split each other's lines.
    print(f"{message}\n", end="", flush=True)


def say_world(rank: int, gathered_ranks: list[int]) -> None:
    say(f"rank {rank} is in a world of {gathered_ranks}")


def say_finished(rank: int, step: int, weights: ArrayLike) -> None:
    checksum = hashlib.sha256(np.asarray(weights).tobytes()).hexdigest()[:16]
    say(f"rank {rank} finished at step {step} with checksum {checksum}")
