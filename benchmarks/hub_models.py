"""Three models of the Hugging Face hub, exported as their users would. They need: pip install transformers"""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilgpt2": "distilbert/distilgpt2",
    "resnet18": "timm/resnet18.a1_in1k",
}
TOKENS, PIXELS = 32, 224


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, after // before, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        narrowing = (nn.Conv2d(before, after, 1, 2, bias=False), nn.BatchNorm2d(after)) if after > before else ()
        self.downsample = nn.Sequential(*narrowing)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With the names of timm's weights. timm itself needs torchvision, which the CPU build of torch lacks."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.global_pool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(512, 1000)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        return self.fc(self.global_pool(self.layer4(self.layer3(self.layer2(self.layer1(x))))).flatten(1))


def export(name: str, dtype: torch.dtype, path: Path) -> None:
    torch.manual_seed(0)
    given: dict[str, Any] = {"input_ids": torch.randint(1000, 20000, (1, TOKENS))}
    if name == "resnet18":
        model, given = ResNet18(), {"x": torch.randn(1, 3, PIXELS, PIXELS).to(dtype)}
        model.load_state_dict(load_file(hf_hub_download(MODELS[name], "model.safetensors")))
    elif name == "minilm":
        model = AutoModel.from_pretrained(MODELS[name])
        given["attention_mask"] = (torch.arange(TOKENS) < TOKENS - 4).long()[None]
    else:
        model = AutoModelForCausalLM.from_pretrained(MODELS[name], use_cache=False)
    torch.export.save(torch.export.export(model.to(dtype).eval(), (), given), path)
