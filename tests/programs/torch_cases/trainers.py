"""For `--cpu --precision bf16` and `fp16`, with Hugging Face's libraries."""

import os
import pickle

import accelerate
import torch
from harness import NARROW, Net, batch, run_cases, said
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

SWITCH = "bf16" if torch.bfloat16 == NARROW else "no"


def tiny_model():
    model = GPT2LMHeadModel(GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1))
    forward = model.lm_head.forward

    def note_type(hidden):
        Net.inside.append(forward(hidden).dtype)
        return forward(hidden)

    model.lm_head.forward = note_type
    return model


def case_trainer():
    options = {"max_steps": 8, "learning_rate": 0.05, "save_strategy": "no", "report_to": []}
    arguments = TrainingArguments("out", use_cpu=True, gradient_checkpointing=True, **options)
    rows = [{"input_ids": list(range(8)), "labels": list(range(8))}] * 16
    trainer = Trainer(tiny_model(), arguments, train_dataset=rows)
    assert trainer.train().training_loss < 2.4 and set(Net.inside) == {NARROW}
    assert trainer.accelerator.mixed_precision == SWITCH and not said()
    assert "ACCELERATE_MIXED_PRECISION" not in os.environ


def case_accelerate():
    accelerator = accelerate.Accelerator()
    model = accelerator.prepare(Net())
    with accelerator.autocast():
        assert model(batch()).dtype == torch.float32
    assert accelerator.mixed_precision == SWITCH and Net.inside == [NARROW] and not said()
    pickle.dumps(model)


def case_generate_with_a_cache():
    model, prompt = tiny_model().eval(), torch.tensor([[1, 2]])
    result = model(prompt, labels=prompt)
    assert result.logits.dtype == result["logits"].dtype == result[0].dtype == torch.float32
    assert model.generate(prompt, max_new_tokens=5, pad_token_id=0).shape == (1, 7)
    assert set(Net.inside) == {NARROW} and not said()


run_cases(globals())
