"""Our GPT in torch, and the classes that run it or a pretrained model for generation."""
