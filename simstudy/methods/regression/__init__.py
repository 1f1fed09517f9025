"""What the regression models share: design matrices, splines and Newton's method."""
