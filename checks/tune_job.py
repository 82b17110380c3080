"""An ordinary float32 PyTorch script, which trains a ResNet-50 or a GPT-2 on made-up data."""

from __future__ import annotations

import argparse
from typing import Any

import torch
from transformers import (  # type: ignore[import-not-found]
    GPT2Config,
    GPT2LMHeadModel,
    ResNetConfig,
    ResNetForImageClassification,
)


def resnet(small: bool) -> tuple[Any, dict[str, Any]]:
    config, batch, side = ResNetConfig(num_labels=1000), 64, 224
    if small:
        config = ResNetConfig(num_labels=10, embedding_size=8, hidden_sizes=[16], depths=[1])
        batch, side = 4, 32
    images, labels = torch.randn(batch, 3, side, side), torch.randint(config.num_labels, (batch,))
    return ResNetForImageClassification(config), {"pixel_values": images, "labels": labels}


def gpt2(small: bool) -> tuple[Any, dict[str, Any]]:
    config, shape = GPT2Config(), (8, 512)
    if small:
        config, shape = GPT2Config(vocab_size=64, n_embd=32, n_layer=1, n_head=2), (2, 16)
    tokens = torch.randint(config.vocab_size, shape)
    return GPT2LMHeadModel(config), {"input_ids": tokens, "labels": tokens}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=("resnet-50", "gpt-2"))
    parser.add_argument("--small", action="store_true", help="of a size for a CPU")
    arguments = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, batch = (gpt2 if arguments.model == "gpt-2" else resnet)(arguments.small)
    model.to(device).train()
    batch = {name: tensor.to(device) for name, tensor in batch.items()}
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    for _ in range(100_000):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
