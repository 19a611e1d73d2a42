"""What runs a model, and what writes it out."""
