"""Usage: selftest.py MODULE... Runs modules of Python's own test suite, and prints the counts."""
import io
import sys
import unittest

log = io.StringIO()
suite = unittest.defaultTestLoader.loadTestsFromNames(f"test.{name}" for name in sys.argv[1:])
result = unittest.TextTestRunner(log, buffer=True).run(suite)
print(result.testsRun, "run,", len(result.skipped), "skipped")
if not result.wasSuccessful():
    sys.exit(log.getvalue())
