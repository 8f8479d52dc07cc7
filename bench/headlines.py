"""The rows that the manual shows, by their names in the benchmarks, with its titles for them."""

HEADLINES = {
    "LSTM training, packed": "LSTM training, packed batch",
    "GRU training, packed": "GRU training, packed batch",
    "LSTM training, dense": "LSTM training, dense batch",
    "GRU training, dense": "GRU training, dense batch",
    "Mamba training": "Mamba training",
    "CRF training": "CRF training",
    "Transformer encoder layer, dropout 0.1 (feed-forward width)": "Transformer layer training",
    "Transformer encoder layer, no dropout (feed-forward width)": "The same without dropout",
    "ResNet-18 training step, 32×32, batch 32": "ResNet-18 training, 32 × 32 images",
    "MLP 784-128-10 step, batch 64": "Small MLP training",
    "lucid.torch: LSTM training, packed": "PyTorch program: packed LSTM training",
    "lucid.torch: CNN step (blocks)": "PyTorch program: CNN training",
    "LSTM inference, packed": "LSTM inference, packed batch",
    "ResNet-50, one image": "ResNet-50 inference",
    "ViT-Base, one image": "ViT-Base inference",
    "Frozen LSTM step, int8": "Frozen LSTM step, int8",
    "Frozen encoder, int8": "Frozen Transformer encoder, int8",
    "Frozen ResNet, one image": "Frozen ResNet, float32",
    "matmul (m, n, k)": "Matrix products",
    "4 million values, forward, sum and backward": "Elementwise ops and sums, 4 million values",
}
