"""Text → a trained model folder."""
