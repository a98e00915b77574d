"""Multi-process JAX, with Orbax's CheckpointManager and JAX's own preemption service."""

import os
import sys
import time
import traceback

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import common
from common import say

State = dict[str, jax.Array]


@jax.jit
def train_step(state: State, inputs: jax.Array, targets: jax.Array) -> tuple[State, jax.Array]:
    loss, gradient = jax.value_and_grad(lambda weights: jnp.mean((inputs @ weights - targets) ** 2))(state["weights"])
    velocity = common.MOMENTUM * state["velocity"] + gradient
    return {"weights": state["weights"] - common.LEARNING_RATE * velocity, "velocity": velocity}, loss


def main() -> int:
    jax.distributed.initialize(
        num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
        process_id=int(os.environ["JAX_PROCESS_ID"]),
        cluster_detection_method="deactivate",
        # JAX catches SIGTERM, so a process that waits for a dead peer ends only when that peer's heartbeat is missed.
        heartbeat_timeout_seconds=10,
    )
    rank = jax.process_index()
    common.say_world(rank, process_allgather(np.int32(rank)).tolist())

    mesh = Mesh(jax.devices(), "data")
    whole, split = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("data"))
    zeros = jax.make_array_from_process_local_data(whole, np.zeros((common.FEATURES, 1), np.float32))
    state: State = {"weights": zeros, "velocity": zeros}
    options = ocp.CheckpointManagerOptions(
        save_interval_steps=common.SAVE_EVERY_STEPS, max_to_keep=2, cleanup_tmp_directories=True
    )
    manager = ocp.CheckpointManager(common.CHECKPOINT_DIR, options=options)
    step = manager.latest_step() or 0
    if step > 0:
        state = manager.restore(step, args=ocp.args.StandardRestore(state))

    while step < common.STEPS:
        step += 1
        inputs, targets = (jax.make_array_from_process_local_data(split, part) for part in common.batch(step, rank))
        state, loss = train_step(state, inputs, targets)
        say(f"rank {rank} step {step} loss {float(loss):.6f}")
        time.sleep(common.STEP_SECONDS)
        # After SIGTERM all the processes agree on a step, which the manager saves whatever its interval.
        manager.save(step, args=ocp.args.StandardSave(state))
        if manager.reached_preemption(step):
            break

    manager.close()
    if step < common.STEPS:
        return common.STOPPED
    common.say_finished(rank, step, state["weights"])
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:
        traceback.print_exc()
        # An ordinary exit would wait for every peer at JAX's shutdown barrier.
        os._exit(1)
