"""Training: `fit`, checkpoints, and the bridges to SciPy and scikit-learn."""
