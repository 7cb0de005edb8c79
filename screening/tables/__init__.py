"""Tables as people save them: reading, finding columns, and writing."""
