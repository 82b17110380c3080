"""The same task under Lightning, which starts its second rank by itself."""

import os

import lightning
import torch
from report import report_and_stay

# Lightning would ask NVML, which shows cards even where the simulated CUDA has none.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"
inputs, targets = torch.eye(2), torch.tensor([[1.0], [2.0]])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1, bias=False)

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


model = Model()
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=20, barebones=True
)
trainer.fit(model, torch.utils.data.DataLoader(list(zip(inputs, targets))))
report_and_stay(
    trainer.global_rank,
    world=trainer.world_size,
    loss=model.training_step((inputs, targets)).item(),
    mask=os.environ["CUDA_VISIBLE_DEVICES"],
)
