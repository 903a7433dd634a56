"""Trains as a script for torchrun does, on the CPU, and prints which GPU it would have taken."""

import json
import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
local_rank = int(os.environ["LOCAL_RANK"])
# This is what torch.cuda.set_device(local_rank) chooses.
device = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[local_rank]

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
model(torch.tensor([float(dist.get_rank())])).backward()
print(json.dumps({"rank": dist.get_rank(), "device": device, "mean_rank": model.module.weight.grad.item()}))
dist.destroy_process_group()
