"""The coverage of a downloaded build under clang, whose notes have an older format than gcc's."""

from integration.stdlib import test_recipes


class Clang(test_recipes.DownloadedBuild):
    compiler, gcov = "clang", "llvm-cov gcov"
    after_both_tests, after_the_first = "| All | 11 | 72.7% |", "| All | 11 | 63.6% |"  # clang counts one more line
