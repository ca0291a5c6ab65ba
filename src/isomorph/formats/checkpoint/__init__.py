"""Weight files: safetensors, PyTorch checkpoints, `.npz`, GGUF, and Hugging Face folders."""
