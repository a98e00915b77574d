"""A training loop under Accelerate. It keeps no checkpoints."""

import torch
from accelerate import Accelerator

import common
from torch_data import new_loader, new_model
from torch_world import leave_world


def train() -> None:
    # Without `cpu`, each process of a job on CPUs would train alone.
    accelerator = Accelerator(cpu=not torch.accelerator.is_available())
    rank, device = accelerator.process_index, accelerator.device
    common.say_world(rank, accelerator.gather(torch.tensor([rank], device=device)).tolist())

    model = new_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=common.LEARNING_RATE, momentum=common.MOMENTUM)
    parallel_model, optimizer = accelerator.prepare(model, optimizer)
    for inputs, targets in new_loader(rank, 0):
        loss = torch.nn.functional.mse_loss(parallel_model(inputs.to(device)), targets.to(device))
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()

    common.say_finished(rank, common.STEPS, model.weight.detach().cpu())
    accelerator.wait_for_everyone()


if __name__ == "__main__":
    train()
    leave_world()
