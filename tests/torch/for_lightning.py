"""Trains with Lightning, on the CPU, and prints which GPU it would have taken."""

import json
import os

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1, bias=False)

    def training_step(self, _batch):
        return self.layer(torch.tensor([float(self.global_rank)])).sum()

    def on_after_backward(self):
        device = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[self.local_rank]
        print(json.dumps({"rank": self.global_rank, "device": device, "mean_rank": self.layer.weight.grad.item()}))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


# With GPUs, `devices` is by default as many as the process sees.
devices = len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
nodes = int(os.environ["GROUP_WORLD_SIZE"])
trainer = lightning.Trainer(
    accelerator="cpu", strategy="ddp", devices=devices, num_nodes=nodes, max_steps=1, barebones=True
)
trainer.fit(Model(), torch.utils.data.DataLoader(range(8)))
