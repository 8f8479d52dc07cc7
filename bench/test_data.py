import random

import numpy as np
import pytest

from bench.library import as_array

IMAGES, BATCH, SIDE, PADDING = 50_000, 128, 32, 4
MEAN, STD = (125.3, 123.0, 113.9), (63.0, 62.1, 66.7)


@pytest.fixture(scope="module")
def cifar():
    draw = np.random.default_rng(0).integers
    return draw(0, 256, (IMAGES, 3, SIDE, SIDE), np.uint8), draw(0, 10, IMAGES)


def lucid_loader(lib, images, labels, folder):
    lucid = lib.module
    T = lucid.transforms
    np.savez(folder / "CIFAR10_uint8.npz", images=images, labels=labels)
    steps = [T.RandomCrop(SIDE, PADDING), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    dataset = lucid.datasets.CIFAR10(folder, transform=T.Compose(steps), test_size=0, cache=False)
    return lucid.data.DataLoader(dataset, BATCH, shuffle=True)


def torch_loader(lib, images, labels, folder):
    """The same steps as bare tensor calls, which is quicker than torchvision's transforms."""
    torch = lib.module
    images, labels = torch.from_numpy(images), labels.tolist()
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))

    class Samples:
        def __len__(self):
            return IMAGES

        def __getitem__(self, index):
            top, left = random.randint(0, 2 * PADDING), random.randint(0, 2 * PADDING)
            padded = lib.functional.pad(images[index], (PADDING,) * 4)
            image = padded[:, top : top + SIDE, left : left + SIDE]
            if random.random() < 0.5:
                image = image.flip(2)
            return image.float().sub_(mean).div_(std), labels[index]

    workers = lib.threads if lib.variant == "workers" else 0
    return torch.utils.data.DataLoader(Samples(), BATCH, shuffle=True, num_workers=workers)


@pytest.mark.row(
    "epoch of 50,000 images: crop, flip, normalize", target=5, peers=["torch", "torch:workers"]
)
def test_augmented_epoch(lib, measure, cifar, tmp_path):
    loader = (lucid_loader if lib.is_lucid else torch_loader)(lib, *cifar, tmp_path)

    def epoch():
        """The draws differ between libraries, so they are compared by averages."""
        label_sum, spreads = 0, []
        for number, (images, labels) in enumerate(loader):
            label_sum += as_array(labels).sum()
            if number < 8:
                spreads.append(as_array(images).std())
        return np.array(label_sum), np.mean(spreads)

    measure(epoch, tolerance=0.02)
