"""Hugging Face's Trainer on a tiny GPT-2 with random weights. It resumes from its last periodic checkpoint."""

from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

import common
from torch_world import leave_world

VOCABULARY = 64
LENGTH = 8


def last_checkpoint() -> str | None:
    """A folder without its state file is one whose save was cut short."""
    states: list[Path] = list(common.CHECKPOINT_DIR.glob("checkpoint-*/trainer_state.json"))
    return max((str(state.parent) for state in states), key=lambda path: int(path.rsplit("-")[-1]), default=None)


def train() -> None:
    set_seed(0)
    arguments = TrainingArguments(
        output_dir=str(common.CHECKPOINT_DIR),
        max_steps=common.STEPS,
        save_steps=common.SAVE_EVERY_STEPS,
        save_total_limit=2,
        # Without this, each process of a job on CPUs would train alone.
        use_cpu=not torch.accelerator.is_available(),
        ddp_find_unused_parameters=False,
        disable_tqdm=True,
        report_to="none",
    )
    config = GPT2Config(
        vocab_size=VOCABULARY, n_positions=LENGTH, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config)
    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(VOCABULARY, (1024, LENGTH))]
    trainer = Trainer(model=model, args=arguments, train_dataset=texts)

    rank = arguments.process_index
    common.say_world(rank, trainer.accelerator.gather(torch.tensor([rank], device=arguments.device)).tolist())
    trainer.train(resume_from_checkpoint=last_checkpoint())
    common.say_finished(rank, trainer.state.global_step, model.lm_head.weight.detach().cpu())
    trainer.accelerator.wait_for_everyone()


if __name__ == "__main__":
    train()
    leave_world()
