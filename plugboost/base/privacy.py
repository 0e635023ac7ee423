"""The floor under whatever a model stores of its training rows."""

# The fewest rows behind a stored number or a named level. What so many have in common is no longer
# about any one of them: it is the usual least count in a published table.
CROWD = 5
