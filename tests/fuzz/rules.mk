# The fuzz targets, built with clang in a folder of their own. docs/reliability.md describes them.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))
FUZZ = $(PYTHON) tests/fuzz/run $(FUZZ_TARGETS)
FUZZ_OBJECTS := $(call objects,$(wildcard tests/fuzz/*.c tests/fuzz/targets/*.c) tests/support/schedule_driver.c)

.PHONY: fuzz fuzz-quick build-fuzz build-fuzz-quick
.SECONDARY: $(FUZZ_OBJECTS)

fuzz: build-fuzz
	@$(FUZZ) --build $(BUILD)/fuzz --seconds $(FUZZ_SECONDS)

fuzz-quick: build-fuzz-quick
	@$(FUZZ) --build $(BUILD)/quick-fuzz

# The short form runs for less time than the compiler would need to optimise it.
build-fuzz: FUZZ_BUILD = $(BUILD)/fuzz
build-fuzz: FUZZ_CFLAGS = -O1 -g -fno-omit-frame-pointer
build-fuzz-quick: FUZZ_BUILD = $(BUILD)/quick-fuzz
build-fuzz-quick: FUZZ_CFLAGS = -O0 -g1

# Only gcc defines __SANITIZE_ADDRESS__ by itself, and clang takes a variable that is only cleaned up for unused.
build-fuzz build-fuzz-quick:
	@tests/tools/packages build fuzz
	+@$(SUBMAKE) BUILD=$(FUZZ_BUILD) CC=$(FUZZ_CC) WERROR= CFLAGS='$(FUZZ_CFLAGS) -D__SANITIZE_ADDRESS__' \
		INSTRUMENT='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		$(FUZZ_TARGETS:%=$(FUZZ_BUILD)/fuzz-%)

$(BUILD)/fuzz-%: $(call objects,tests/fuzz/targets/%.c $(wildcard tests/fuzz/*.c)) $(BUILD)/private.a
	@echo "  LD $@"
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(PACKAGE_LIBS) -lm $(LDLIBS)

# The property tests of `make test` start this.
$(BUILD)/unit-tests: | $(BUILD)/schedule-driver
$(BUILD)/schedule-driver: $(call objects,tests/support/schedule_driver.c) $(BUILD)/private.a
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(PACKAGE_LIBS) -lm $(LDLIBS)

-include $(FUZZ_OBJECTS:.o=.d)
