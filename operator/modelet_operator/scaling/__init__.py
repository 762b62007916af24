"""The built-in autoscaler, down to zero and back."""
