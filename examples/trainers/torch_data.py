"""The model and the data of the PyTorch trainers."""

import torch
from torch.utils.data import DataLoader, Dataset

from common import FEATURES, STEPS, batch

Batch = tuple[torch.Tensor, torch.Tensor]


def new_model() -> torch.nn.Linear:
    torch.manual_seed(0)
    # A single tensor: DDP reorders several after its first step, which can change the rounding of a resumed run.
    return torch.nn.Linear(FEATURES, 1, bias=False)


class Batches(Dataset[Batch]):
    def __init__(self, rank: int, steps_done: int) -> None:
        self.rank = rank
        self.steps_done = steps_done

    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, index: int) -> Batch:
        inputs, targets = batch(self.steps_done + index + 1, self.rank)
        return torch.from_numpy(inputs), torch.from_numpy(targets)


def new_loader(rank: int, steps_done: int) -> DataLoader[Batch]:
    """Gives a rank's batches from the one after `steps_done`."""
    return DataLoader(Batches(rank, steps_done), batch_size=None, num_workers=2)
