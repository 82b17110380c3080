"""Saves over what an earlier run of it saved, and loads each file back."""

import sys

import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

value = float(sys.argv[1])
tensor = torch.full((2,), value)
torch.save(tensor, "model.pt")
save_file({"w": tensor}, "model.safetensors")
np.save("losses.npy", tensor.numpy())
layer = torch.nn.Linear(1, 1)
layer.bias.data.fill_(value)
torch.jit.script(layer).save("scripted.pt")
torch.export.save(torch.export.export(layer, (tensor[:1],)), "exported.pt2")
loaded = [
    torch.load("model.pt"),
    torch.load(f="model.pt", mmap=True),
    load_file("model.safetensors")["w"],
    np.load("losses.npy"),
    torch.jit.load("scripted.pt").bias,
    torch.export.load("exported.pt2").state_dict["bias"],
]
assert [each[0] for each in loaded] == [value] * 6, loaded

config = transformers.GPT2Config(vocab_size=4, n_positions=4, n_embd=4, n_layer=1, n_head=1)
config.mark = value
options = transformers.TrainingArguments(
    "out",
    max_steps=int(3 * value),
    save_steps=1,
    save_total_limit=2,
    use_cpu=True,
    report_to=[],
    push_to_hub=value > 1,
    hub_model_id="someone/model",
)
samples = [{"input_ids": [1, 2], "labels": [1, 2]}] * 8
words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"0": 0, sys.argv[1]: 1}, "0"))
words.model.save(".")
trainer = transformers.Trainer(
    transformers.GPT2LMHeadModel(config),
    options,
    train_dataset=samples,
    processing_class=transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="0"),
)
trainer.train(resume_from_checkpoint=value > 1)
trainer.model.save_pretrained("final")
assert transformers.GPT2LMHeadModel.from_pretrained("final").config.mark == value
trainer.processing_class.save_pretrained("final")
assert sys.argv[1] in transformers.PreTrainedTokenizerFast.from_pretrained("final").get_vocab()
if value > 1:
    trainer.model.push_to_hub("someone/model")
