"""Stand-alone scripts: a failing program, written out in the API of the subject's library."""
