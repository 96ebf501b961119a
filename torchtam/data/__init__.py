"""Tables in, encoded tensors out."""
