"""What users run: the command line, and the jobs and figures behind it."""
