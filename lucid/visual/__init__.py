"""Pictures of modules and of recorded graphs, as the text of Mermaid flowcharts."""

from lucid.visual._modules import build_module_mermaid_chart
from lucid.visual._tensors import build_tensor_mermaid_chart

__all__ = ["build_module_mermaid_chart", "build_tensor_mermaid_chart"]
