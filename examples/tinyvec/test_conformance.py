from vecspec.conformance import clause_tests

test_tinyvec = clause_tests("tinyvec", known_failures="known-failures.txt", strict=True)
