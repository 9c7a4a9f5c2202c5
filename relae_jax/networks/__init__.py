"""Encoders and decoders, as flax.linen modules."""
