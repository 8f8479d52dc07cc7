"""MNIST, Fashion-MNIST, CIFAR-10 and CIFAR-100."""

from lucid.datasets._base import ImageDataset
from lucid.datasets._cifar import CIFAR10, CIFAR100
from lucid.datasets._mnist import MNIST, FashionMNIST

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageDataset"]
