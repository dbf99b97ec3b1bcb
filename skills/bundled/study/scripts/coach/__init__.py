"""The records and rules of a study course."""
