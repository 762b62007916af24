"""Measures waking from zero and the canary's hop, with the real images on a throwaway node."""
