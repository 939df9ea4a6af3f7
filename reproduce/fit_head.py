"""Gives a ViT a head for CIFAR-10: a logistic regression on its embeddings of the training images.

usage: fit_head.py MODEL CIFAR OUT

The folder CIFAR holds data_batch_1.bin, batches.meta.txt, and the images' embeddings.npy from `unflip embed`.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from sklearn.linear_model import LogisticRegression

RECORD_BYTES = 3073  # a label, then the pixels


def main(name: str, cifar: Path, out: Path) -> None:
    classes = (cifar / "batches.meta.txt").read_text().split()
    labels = np.fromfile(cifar / "data_batch_1.bin", np.uint8)[::RECORD_BYTES]
    missing = [label for number, label in enumerate(classes) if number not in labels]
    if missing:
        sys.exit(f"{cifar / 'data_batch_1.bin'} has no image of {', '.join(missing)}")
    fit = LogisticRegression(max_iter=1000).fit(np.load(cifar / "embeddings.npy"), labels)

    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    model.classifier = torch.nn.Linear(model.config.hidden_size, len(classes))
    model.classifier.load_state_dict(
        {"weight": torch.tensor(fit.coef_), "bias": torch.tensor(fit.intercept_)}
    )
    model.config.id2label = dict(enumerate(classes))
    model.config.label2id = {label: number for number, label in enumerate(classes)}
    model.save_pretrained(out)
    transformers.AutoImageProcessor.from_pretrained(name).save_pretrained(out)


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
