"""From PyTorch modules to engines. Nothing outside this folder imports torch, and only a use of it imports this."""
