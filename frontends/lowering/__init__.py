"""What frontends share: a builder that copes with unknown ops, shape arithmetic, and ops spelled in `nn` ops.

As in `nn.build`, a lowering returns values whose ops are in no block yet, and negative axes count from the end.
"""
