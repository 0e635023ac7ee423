"""Learning the outputs that are one number for all rows, such as cut-points or a dispersion."""
