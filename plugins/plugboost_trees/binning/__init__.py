"""From columns of floats to bins of one byte."""
