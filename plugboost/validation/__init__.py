"""All that holds rows out. The core boosts on the rows that it is given."""
