"""What is done with a failure once the verdicts stand: whose it is, and a script that shows it."""
