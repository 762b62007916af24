"""What a Triton configuration means for requests: its types, shapes and labels."""
