"""The modules that import torch, and so need the "torch" extra."""
