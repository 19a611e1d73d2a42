"""What the Ascend passes share."""
