CC = gcc
CFLAGS = -std=c17 -Wall -Wextra -O0 -g
TESTS = $(patsubst tests/%.c,build/%,$(wildcard tests/*_test.c))

.PHONY: all clean
.SECONDARY:

all: $(TESTS)

build/reduce.o: src/reduce.c src/reduce.h
	@mkdir -p build
	$(CC) $(CFLAGS) --coverage -c -o $@ $<

build/%_test.o: tests/%_test.c src/reduce.h
	@mkdir -p build
	$(CC) $(CFLAGS) -c -o $@ $<

build/%_test: build/%_test.o build/reduce.o
	$(CC) --coverage -o $@ $^

clean:
	rm -rf build
