"""The parts of training that are specific to fine-tuning a pretrained model."""
