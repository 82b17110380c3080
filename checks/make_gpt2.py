"""make_gpt2.py FOLDER: saves an untrained model of distilgpt2's shape, with no download."""

import sys

from tokenizers import ByteLevelBPETokenizer  # type: ignore[import-not-found]
from transformers import (  # type: ignore[import-not-found]
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
    set_seed,
)


def main(folder: str) -> None:
    set_seed(0)
    # distilgpt2 is GPT-2 with half of the layers.
    GPT2LMHeadModel(GPT2Config(n_layer=6)).save_pretrained(folder)
    single_bytes = ByteLevelBPETokenizer()
    single_bytes.train_from_iterator([], show_progress=False)
    single_bytes.save(f"{folder}/tokenizer.json")
    PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json").save_pretrained(folder)


if __name__ == "__main__":
    main(sys.argv[1])
