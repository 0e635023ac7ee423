"""From a loss in any form to checked, weighted, safe derivatives and a start value."""
