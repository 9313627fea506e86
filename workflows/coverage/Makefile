CC = gcc
CFLAGS = -std=c17 -Wall -Wextra -O0 -g
OBJECTS = $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
TESTS = $(patsubst tests/%.c,build/%,$(wildcard tests/*_test.c))

.PHONY: coverage distclean
.SECONDARY:

coverage: $(TESTS)

build/%.o: src/%.c src/version.h
	@mkdir -p build
	$(CC) $(CFLAGS) --coverage -c -o $@ $<

build/%_test: tests/%_test.c tests/check.h $(OBJECTS)
	$(CC) $(CFLAGS) -Isrc -o $@ $< $(OBJECTS) -lgcov

distclean:
	rm -rf build logs
