"""Files: reading text and structures, and writing results safely."""
