"""The clauses: a folder for each contract, whose `SECTIONS` lists its files in their order."""
