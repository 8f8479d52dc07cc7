"""PyTorch's operator database, run through `lucid.torch`. It needs torch and expecttest."""

from tools.torch_coverage.cases import FORMS, full_name, operators
from tools.torch_coverage.verdicts import VERDICTS, Outcome, check, table

__all__ = ["FORMS", "VERDICTS", "Outcome", "check", "full_name", "operators", "table"]
