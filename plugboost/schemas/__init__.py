"""Schemas of models that come from elsewhere: from another library, or from a file."""
