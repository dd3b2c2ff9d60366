"""Time to 98.0% on MNIST: a local rule against PyTorch's backprop, each with its best recipe.

Each side tried 70 settings on the validation split, with seed 100, over four sizes of run. Below is
each size's winner. A side's time is that of its quickest size whose median reaches 98.0%.
"""

import time
from typing import Any, NamedTuple

import numpy as np
import torch

import ubal
from benchmarks.timing import header, row


class Local(NamedTuple):
    hidden: int
    epochs: int
    batch_size: int
    smoothing: float
    rate: float  # both rates are for 64 patterns
    hidden_rate: float
    decay: float
    init_sd: float
    warm_up: float

    def data(self, task: ubal.Task) -> Any:
        return ubal.Task(task.x, (1 - self.smoothing) * task.y + self.smoothing / 10)

    def train(self, task: ubal.Task, seed: int) -> Any:
        sizes = 784, self.hidden, 10
        net = ubal.Network.random(sizes, self.init_sd, seed, activation="relu", output="softmax")
        rule = ubal.KolenPollack(self.rate / 64, self.hidden_rate / 64, self.decay / 64)

        def schedule(t: float) -> float:
            return min(t / self.warm_up + 0.01, 1 - t / self.epochs)

        ubal.train(net, rule, task, self.epochs, self.batch_size, seed=seed, schedule=schedule)
        return net.forward


class Backprop(NamedTuple):
    hidden: int
    epochs: int
    batch_size: int
    smoothing: float
    rate: float
    rising: float  # the share of the run in which the rate rises

    def data(self, task: ubal.Task) -> Any:
        return torch.tensor(task.x), torch.tensor(task.y.argmax(1))

    def train(self, data: Any, seed: int) -> Any:
        torch.manual_seed(seed)
        torch.set_flush_denormal(True)  # Adam's averages for the blank pixels would crawl otherwise
        (x, labels), loss = data, torch.nn.CrossEntropyLoss(label_smoothing=self.smoothing)
        net = torch.nn.Sequential(
            torch.nn.Linear(784, self.hidden), torch.nn.ReLU(), torch.nn.Linear(self.hidden, 10)
        )
        adam = torch.optim.Adam(net.parameters(), fused=True)
        steps = self.epochs * -(-len(x) // self.batch_size)
        cycle = torch.optim.lr_scheduler.OneCycleLR(adam, self.rate, steps, pct_start=self.rising)
        for _ in range(self.epochs):
            for rows in torch.randperm(len(x)).split(self.batch_size):
                adam.zero_grad()
                loss(net(x[rows]), labels[rows]).backward()
                adam.step()
                cycle.step()
        return lambda images: net(torch.tensor(images)).detach().numpy()


RECIPES: list[Local | Backprop] = [
    Local(256, 2, 32, 0.05, 0.35, 13, 0, 0.03, 0.8),
    Backprop(256, 2, 128, 0.1, 0.02, 0.3),
    Local(192, 3, 32, 0.1, 0.35, 13, 1e-4, 0.03, 0.3),
    Backprop(192, 3, 192, 0.05, 0.02, 0.05),
    Local(384, 2, 48, 0.1, 0.25, 4, 0, 0.015, 0.15),
    Backprop(384, 2, 128, 0.1, 0.013, 0.3),
    Local(256, 3, 32, 0.05, 0.25, 9, 0, 0.03, 0.3),
    Backprop(256, 3, 256, 0.05, 0.02, 0.2),
    Backprop(512, 3, 128, 0, 0.006, 0.3),  # a common recipe, for comparison
]


def race() -> None:
    training, test = ubal.datasets.load_mnist(ubal.datasets.data_folder() / "mnist")
    header("Seeds 0 to 4", "median seconds", "median test accuracy", "lowest")
    for recipe in RECIPES:
        recipe.train(recipe.data(training[:10_000]), 0)
        data, times, accuracies = recipe.data(training), [], []
        for seed in range(5):
            start = time.perf_counter()
            forward = recipe.train(data, seed)
            times.append(time.perf_counter() - start)
            accuracies.append(test.correct(forward(test.x)).mean())
        side = "Kolen–Pollack" if isinstance(recipe, Local) else "PyTorch"
        row(
            f"{side}, {recipe.hidden} units, {recipe.epochs} epochs",
            f"{np.median(times):.2f}",
            f"{np.median(accuracies):.2%}",
            f"{min(accuracies):.2%}",
        )
