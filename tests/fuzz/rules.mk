# The fuzz targets, built with clang in a folder of their own. docs/reliability.md describes them.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))
FUZZ = $(PYTHON) tests/fuzz/run --build $(BUILD)/fuzz $(FUZZ_TARGETS)
FUZZ_OBJECTS := $(call objects,$(wildcard tests/fuzz/*.c tests/fuzz/targets/*.c) tests/support/schedule_driver.c)

.PHONY: fuzz fuzz-quick fuzzers
.SECONDARY: $(FUZZ_OBJECTS)

fuzz: fuzzers
	@$(FUZZ) --seconds $(FUZZ_SECONDS)

fuzz-quick: fuzzers
	@$(FUZZ)

# Only gcc defines __SANITIZE_ADDRESS__ by itself, and clang takes a variable that is only cleaned up for unused.
fuzzers:
	@tests/tools/packages build fuzz
	+@$(SUBMAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) WERROR= CFLAGS='-O1 -g -fno-omit-frame-pointer -D__SANITIZE_ADDRESS__' \
		INSTRUMENT='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		$(FUZZ_TARGETS:%=$(BUILD)/fuzz/fuzz-%)

$(BUILD)/fuzz-%: $(call objects,tests/fuzz/targets/%.c $(wildcard tests/fuzz/*.c)) $(BUILD)/private.a
	@echo "  LD $@"
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(PACKAGE_LIBS) -lm $(LDLIBS)

# The property tests of `make test` start this.
$(BUILD)/unit-tests: | $(BUILD)/schedule-driver
$(BUILD)/schedule-driver: $(call objects,tests/support/schedule_driver.c) $(BUILD)/private.a
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(PACKAGE_LIBS) -lm $(LDLIBS)

-include $(FUZZ_OBJECTS:.o=.d)
