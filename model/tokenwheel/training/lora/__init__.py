"""What is particular to fine-tuning a pretrained model."""
