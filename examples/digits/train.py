"""Trains digits.onnx, and writes ten held-out images, of the digits 0 to 9, to images.npy.

    pip install torch scikit-learn onnx && python examples/digits/train.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak (UCI
Machine Learning Repository, CC BY 4.0): 1,797 images of 8 by 8 pixels.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

FOLDER = Path(__file__).parent
EPOCHS = 30
BATCH = 64


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.GroupNorm(4, 32),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(32 * 4 * 4, 10),
        )

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores = self.layers(image)
        return scores.argmax(1), scores.softmax(1)


def train(model: Classifier, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.layers(images[batch]), labels[batch]).backward()
            optimizer.step()
    model.eval()


def export(model: Classifier, images: torch.Tensor) -> None:
    outputs = ["digit", "probabilities"]
    torch.onnx.export(
        model,
        (images,),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in ["image", *outputs]},
        opset_version=17,
        dynamo=False,
    )


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    parts = train_test_split(images, digits.target, test_size=0.2, stratify=digits.target, random_state=0)
    train_images, test_images, train_labels, test_labels = map(torch.from_numpy, parts)

    model = Classifier()
    train(model, train_images, train_labels)
    correct = (model(test_images)[0] == test_labels).sum()
    print(f"{correct} of {len(test_labels)} held-out images are classified correctly")

    one_of_each = torch.stack([test_images[test_labels == digit][0] for digit in range(10)])
    np.save(FOLDER / "images.npy", one_of_each.numpy())
    export(model, one_of_each)


if __name__ == "__main__":
    main()
