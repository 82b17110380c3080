"""Fine-tunes distilgpt2 with Hugging Face's Trainer, on Python's own manual or on a text file.

It needs `pip install torch transformers accelerate`, and downloads the model (340 MB) once.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import (  # type: ignore[import-not-found]
    AutoModelForCausalLM,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    default_data_collator,
)

BLOCK_TOKENS = 128
BATCH_SIZE = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--text", type=Path, help="a UTF-8 file to learn from")
    parser.add_argument("--steps", type=int, default=40, help="how many batches to train on")
    parser.add_argument("--output", default="finetuned-gpt2", help="the folder for the result")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")

    text = "\n".join(topics.values())
    if arguments.text:
        try:
            text = arguments.text.read_text(encoding="utf-8")
        except (OSError, UnicodeError) as error:
            parser.error(f"cannot read {arguments.text} as UTF-8 text: {error}")

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    tokens = tokenizer(text, verbose=False)["input_ids"]
    starts = range(0, len(tokens) - BLOCK_TOKENS + 1, BLOCK_TOKENS)
    blocks = [tokens[start : start + BLOCK_TOKENS] for start in starts]
    if len(blocks) < 2 * BATCH_SIZE:
        parser.error(f"the text has {len(tokens)} tokens; give {2 * BATCH_SIZE * BLOCK_TOKENS}")
    samples = [{"input_ids": block, "labels": block} for block in blocks]

    trainer = Trainer(
        model=AutoModelForCausalLM.from_pretrained(arguments.model),
        args=TrainingArguments(
            output_dir=arguments.output,
            max_steps=arguments.steps,
            per_device_train_batch_size=BATCH_SIZE,
            learning_rate=1e-4,
            logging_steps=10,
            save_strategy="no",
            report_to="none",
            use_cpu=not torch.cuda.is_available(),
        ),
        train_dataset=samples[BATCH_SIZE:],
        eval_dataset=samples[:BATCH_SIZE],
        data_collator=default_data_collator,
        processing_class=tokenizer,
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    after = trainer.evaluate()["eval_loss"]
    trainer.save_model()
    print(f"Held-out loss on {trainer.args.device.type}: {before:.3f} before, {after:.3f} after")
    print(f"The model is in {arguments.output}")


if __name__ == "__main__":
    main()
