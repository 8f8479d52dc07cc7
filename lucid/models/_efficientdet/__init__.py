"""EfficientDet (Tan, Pang and Le, 2020)."""
