include tests/bench/Makefile.inc
