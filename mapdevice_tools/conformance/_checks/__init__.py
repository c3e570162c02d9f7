"""What a worker runs. Only this folder and the worker import PyTorch."""
