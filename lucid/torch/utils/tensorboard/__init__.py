"""Logs for TensorBoard, which is needed only to view them."""

from lucid.torch._errors import missing_from
from lucid.torch.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
__getattr__ = missing_from("torch.utils.tensorboard")
