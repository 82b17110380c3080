"""Trains a small PyTorch classifier on scikit-learn's digits. It knows nothing of gpuseat."""

import os

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES')}, computing on {device}")

    images, labels = load_digits(return_X_y=True)
    parts = train_test_split((images / 16).astype("float32"), labels, random_state=0)
    train_x, test_x, train_y, test_y = (torch.tensor(part, device=device) for part in parts)

    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    optimiser = torch.optim.Adam(model.to(device).parameters(), lr=0.01)
    for _ in range(15):
        for x, y in zip(train_x.split(64), train_y.split(64)):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimiser.step()
    print(f"accuracy {(model(test_x).argmax(1) == test_y).float().mean():.3f}")


if __name__ == "__main__":
    main()
