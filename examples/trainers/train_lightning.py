"""Lightning, with ModelCheckpoint."""

import os
import sys
import time

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import common
from common import say
from stop_request import StopRequest
from torch_data import Batch, new_loader, new_model

LAST = common.CHECKPOINT_DIR / "last.ckpt"


class Regression(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = new_model()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=common.LEARNING_RATE, momentum=common.MOMENTUM)

    def train_dataloader(self) -> DataLoader[Batch]:
        return new_loader(self.global_rank, self.global_step)

    def on_train_start(self) -> None:
        ranks = self.trainer.strategy.all_gather(torch.tensor(self.global_rank, device=self.device))
        common.say_world(self.global_rank, ranks.tolist())

    def training_step(self, batch: Batch) -> torch.Tensor:
        inputs, targets = batch
        loss = torch.nn.functional.mse_loss(self.model(inputs), targets)
        say(f"rank {self.global_rank} step {self.global_step + 1} loss {loss.item():.6f}")
        time.sleep(common.STEP_SECONDS)
        return loss


class SaveOnStop(lightning.Callback):
    """Lightning's own SIGTERM handler starts a collective at whatever point each rank has reached, which can hang."""

    def on_train_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self.stop = StopRequest()

    def on_train_batch_start(self, *_: object) -> None:
        self.stop.begin_step()

    def on_train_batch_end(self, trainer: lightning.Trainer, module: lightning.LightningModule, *_: object) -> None:
        if self.stop.end_step(module.device) and trainer.global_step < common.STEPS:
            trainer.save_checkpoint(LAST)
            sys.exit(common.STOPPED)


def main() -> None:
    checkpoints = ModelCheckpoint(
        common.CHECKPOINT_DIR,
        every_n_train_steps=common.SAVE_EVERY_STEPS,
        save_last=True,
        enable_version_counter=False,
    )
    trainer = lightning.Trainer(
        strategy="ddp",
        num_nodes=int(os.environ.get("NNODES", "1")),
        devices=int(os.environ.get("LOCAL_WORLD_SIZE", "1")),
        max_steps=common.STEPS,
        callbacks=[SaveOnStop(), checkpoints],
        use_distributed_sampler=False,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module = Regression()
    trainer.fit(module, ckpt_path=LAST if LAST.exists() else None)
    common.say_finished(trainer.global_rank, trainer.global_step, module.model.weight.detach().cpu())


if __name__ == "__main__":
    main()
