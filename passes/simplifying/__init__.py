"""What the float passes share: reasoning about views, scalar arithmetic and weights."""
