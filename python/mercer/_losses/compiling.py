"""How losses meet `torch.compile`."""

from mercer._backends.torch_compiler import between_graphs, in_graphs

__all__ = ["between_graphs", "in_graphs"]
