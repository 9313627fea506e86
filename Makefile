# `make` builds under build/ and installs nothing. docs/install.md and docs/development.md describe the targets.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
OBJDUMP ?= objdump
PYTHON ?= python3
JOBS := $(shell nproc)
export PYTHONDONTWRITEBYTECODE = 1

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
LUA_CMODDIR ?= $(LIBDIR)/lua/5.4
ZSH_COMPLETIONS ?= $(DATADIR)/zsh/site-functions
APPARMOR_DIR ?= /etc/apparmor.d

VERSION := $(shell sed -n 's/^.define WF_VERSION "\(.*\)"/\1/p' core/include/wfrun.h)
# It would change only if a program that was built against an earlier wfrun.h could stop working.
SONAME = libwfrun.so.0

# Empty until the packages are installed, so these are looked up late.
LUA_PACKAGE = $(firstword $(foreach name,lua5.4 lua-5.4 lua54 lua,\
	$(shell $(PKG_CONFIG) --exists '$(name) >= 5.4' '$(name) < 5.5' 2>/dev/null && echo $(name))))
LINKED_PACKAGES = yaml-0.1 libgit2 libcrypto expat
# These are loaded on first use, as core/base/shared_library.h explains, by the sonames of the ones that are built against.
LOADED_PACKAGES = libarchive libcmark-gfm libcurl libmicrohttpd libpcre2-8 sqlite3
PACKAGES = $(LINKED_PACKAGES) $(LOADED_PACKAGES)
once = $(eval $(1) := $$(shell $(2)))$($(1))
LUA_CFLAGS = $(call once,LUA_CFLAGS,$(PKG_CONFIG) --cflags $(LUA_PACKAGE))
LUA_LIBS = $(call once,LUA_LIBS,$(PKG_CONFIG) --libs $(LUA_PACKAGE))
OTHER_CFLAGS = $(call once,OTHER_CFLAGS,$(PKG_CONFIG) --cflags $(PACKAGES))
OTHER_LIBS = $(call once,OTHER_LIBS,$(PKG_CONFIG) --libs $(LINKED_PACKAGES))
LOADED_LIBS = $(call once,LOADED_LIBS,$(PKG_CONFIG) --libs $(LOADED_PACKAGES))
soname = $(shell $(OBJDUMP) -p "$$($(PKG_CONFIG) --variable=libdir $(1))/$(3)$(1)$(2).so" | sed -n 's/^ *SONAME *//p')
PACKAGE_CFLAGS = $(patsubst -I%,-isystem %,$(filter-out -I/usr/include,$(LUA_CFLAGS) $(OTHER_CFLAGS)))
PACKAGE_LIBS = $(LUA_LIBS) $(OTHER_LIBS)

WARNINGS = -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings -Wno-missing-field-initializers $(if $(WERROR),-Werror)
LANGUAGE = -std=c17 -D_GNU_SOURCE -I. -Icore -Icore/include
# One set of objects serves the program and both libraries. Only what wfrun.h marks WF_API is visible.
COMPILE = $(CC) $(LANGUAGE) $(PACKAGE_CFLAGS) $(WARNINGS) -pthread $(CPPFLAGS) $(CFLAGS) $(INSTRUMENT) \
	-fPIC -fvisibility=hidden
LINK = $(CC) -pthread $(CFLAGS) $(INSTRUMENT) $(LDFLAGS)

sources = $(sort $(shell find $(1) -name '*.c'))
CLI_SOURCES := $(call sources,core/cli)
MODULE_SOURCES := $(call sources,lua/module)
LIBRARY_SOURCES := $(filter-out $(CLI_SOURCES) $(MODULE_SOURCES) core/process/supervisor/%,$(call sources,core lua))
STDLIB := $(sort $(shell find stdlib/wfrun -name '*.lua'))
UNIT_SOURCES := $(wildcard tests/unit/*.c)
HOST_SOURCES := $(wildcard tests/embed/*.c)
HOSTS := $(patsubst tests/%.c,$(BUILD)/%,$(HOST_SOURCES))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
OBJECTS := $(call objects,$(LIBRARY_SOURCES) $(CLI_SOURCES) $(MODULE_SOURCES) $(UNIT_SOURCES) $(HOST_SOURCES))
# The manual's pages for users are also man pages.
TOPICS := $(filter-out architecture commands development install performance,$(basename $(notdir $(wildcard docs/*.md))))
MAN_PAGES := $(addprefix $(BUILD)/man/,wfrun.1 libwfrun.3 $(TOPICS:%=wfrun-%.7))

.PHONY: install uninstall dist deb docs abi
.PHONY: all libraries demo soak coverage lint format bench clean
.PHONY: build-tests build-address build-thread test test-servers test-faults test-slow test-address test-thread test-all
.DELETE_ON_ERROR:

all: $(BUILD)/wfrun $(BUILD)/libwfrun.so $(BUILD)/libwfrun.a $(BUILD)/lua/wfrun.so $(MAN_PAGES)

libraries:
	@test -n "$(LUA_PACKAGE)$(filter command,$(origin LUA_CFLAGS))" && $(PKG_CONFIG) --exists $(PACKAGES) || { \
		echo "Some libraries are missing. 'make demo' or 'tests/tools/packages build' installs them." >&2; exit 1; }

$(BUILD)/wfrun: $(call objects,$(CLI_SOURCES)) $(BUILD)/private.a
	@echo "  LD $@"
	@$(LINK) $(PROGRAM_LDFLAGS) -o $@ $^ $(PACKAGE_LIBS) -lm $(LDLIBS)

$(BUILD)/unit-tests: $(call objects,$(UNIT_SOURCES) core/cli/bisect/search.c) $(BUILD)/private.a | $(HOSTS)
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(PACKAGE_LIBS) $(LOADED_LIBS) -lcmocka -lm $(LDLIBS)

$(HOSTS): $(BUILD)/%: $(BUILD)/obj/tests/%.o $(BUILD)/private.a
	@mkdir -p $(@D)
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(PACKAGE_LIBS) -lm $(LDLIBS)

# With every private name, for the program and the tests.
$(BUILD)/private.a: $(call objects,$(LIBRARY_SOURCES)) $(BUILD)/obj/embedded.o
	@rm -f $@
	@$(AR) rcs $@ $^

# The whole library as one object in which only wfrun.h's names are global, so that no other can clash with a host's.
# For that it must be machine code even under LTO, hold no sanitizer's runtime, and share no section group with a host.
NATIVE = $(shell $(CC) -flinker-output=nolto-rel -E -x c /dev/null >/dev/null 2>&1 && echo -flinker-output=nolto-rel)
$(BUILD)/obj/public.o: $(call objects,$(LIBRARY_SOURCES)) $(BUILD)/obj/embedded.o
	@$(CC) $(filter -O% -g% -m% -flto% -fuse-ld% -ffile-prefix-map% --target%,$(CFLAGS) $(LDFLAGS)) -fPIC $(NATIVE) \
		-r -nostdlib -o $@ $^
	@$(OBJCOPY) --localize-hidden --remove-section .group $@

$(BUILD)/libwfrun.a: $(BUILD)/obj/public.o
	@rm -f $@
	@$(AR) rcs $@ $^

# `nodelete`, because a thread that is stuck in a step's C call may outlive its run.
SHARED = -shared -Wl,-z,nodelete -Wl,-Bsymbolic-functions -Wl,--version-script,$(filter %.map,$^)

$(BUILD)/libwfrun.so: $(BUILD)/obj/public.o core/package/libwfrun.map
	@echo "  LD $@"
	@$(LINK) $(SHARED) -Wl,-soname,$(SONAME) -o $@ $< $(PACKAGE_LIBS) -lm $(LDLIBS)
	@ln -sf libwfrun.so $(BUILD)/$(SONAME)

# It holds the library and takes Lua from the program that loads it, so that the process has only one Lua.
$(BUILD)/lua/wfrun.so: $(call objects,$(MODULE_SOURCES)) $(BUILD)/obj/public.o lua/module/module.map
	@mkdir -p $(@D)
	@echo "  LD $@"
	@$(LINK) $(SHARED) -o $@ $(filter %.o,$^) $(OTHER_LIBS) -lm $(LDLIBS)

$(BUILD)/obj/%.o: %.c | libraries
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(COMPILE) $(DEFINES) -MMD -MP -c -o $@ $<

$(BUILD)/obj/core/base/libarchive.o: DEFINES = -DWF_SONAME='"$(call soname,libarchive)"'
$(BUILD)/obj/core/base/libpcre2.o: DEFINES = -DWF_SONAME='"$(call soname,libpcre2-8)"'
$(BUILD)/obj/core/cli/inspect/libcmark.o: DEFINES = -DWF_SONAME='"$(call soname,libcmark-gfm,-extensions)"'
$(BUILD)/obj/core/history/libsqlite.o: DEFINES = -DWF_SONAME='"$(call soname,sqlite3,,lib)"'
$(BUILD)/obj/core/net/libcurl.o: DEFINES = -DWF_SONAME='"$(call soname,libcurl)"'
$(BUILD)/obj/core/net/libmicrohttpd.o: DEFINES = -DWF_SONAME='"$(call soname,libmicrohttpd)"'

# The assembler reads these, so the compiler does not list them.
$(BUILD)/obj/core/cli/inspect/report.o: $(wildcard core/cli/inspect/page/*)
$(BUILD)/obj/core/cli/history/page.o: $(wildcard core/cli/inspect/page/base.* core/cli/history/page/*)
$(BUILD)/obj/core/job/places/packages.o: core/job/places/apt_method.sh
$(BUILD)/obj/core/job/github/remote_helper.o: core/job/github/remote_helper.sh
$(BUILD)/obj/core/cli/commands/hook_install.o: core/cli/commands/hook.sh
$(BUILD)/obj/core/cli/commands/init.o: $(wildcard stdlib/templates/* stdlib/types/* stdlib/wfrun/*.lua)

# It runs with an empty environment and shares memory with its children, so it is never instrumented. It is static
# where the C library allows, because Docker and podman start it inside any image.
STATIC = $(shell echo 'int main(void) { return 0; }' | $(CC) -static -x c -o /dev/null - 2>/dev/null && echo -static)
$(BUILD)/supervisor: $(wildcard core/process/supervisor/*) core/process/protocol.h
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) -O2 -s $(STATIC) -o $@ $(filter %.c,$^)

$(BUILD)/embedded.c: core/embed.sh $(BUILD)/supervisor $(STDLIB)
	@sh $^ > $@

$(BUILD)/obj/embedded.o: $(BUILD)/embedded.c lua/state.h | libraries
	@mkdir -p $(@D)
	@$(COMPILE) -c -o $@ $<

define MAN
@mkdir -p $(@D)
@LC_ALL=C awk -v page=$(@F) -v version=$(VERSION) -v topics='$(TOPICS)' -f core/package/man.awk $(filter %.md,$^) > $@
endef
$(BUILD)/man/wfrun.1: docs/commands.md core/package/wfrun.md core/package/man.awk core/include/wfrun.h
	$(MAN)
$(BUILD)/man/libwfrun.3: core/package/libwfrun.md core/package/man.awk core/include/wfrun.h
	$(MAN)
$(BUILD)/man/wfrun-%.7: docs/%.md core/package/man.awk core/include/wfrun.h
	$(MAN)

# The scripts in core/package take these from their environment.
install: export LIBS = $(PACKAGE_LIBS) -lm -pthread $(LDLIBS)
PASSED = BUILD VERSION SONAME MAN_PAGES DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR MANDIR LUA_CMODDIR ZSH_COMPLETIONS \
  APPARMOR_DIR
$(foreach name,$(PASSED),$(eval install uninstall dist deb: export $(name) := $$($(name))))

install: all
	@core/package/install

uninstall:
	@core/package/install --undo

dist:
	@core/package/dist

deb: export LOADED = $(LOADED_LIBS)
deb: all
	+@MAKE='$(MAKE)' core/package/deb

docs: $(BUILD)/wfrun
	@$< __reference > $(BUILD)/commands.md && cp $(BUILD)/commands.md docs/commands.md
	@$(PYTHON) tests/tools/lua_reference.py > $(BUILD)/lua-reference.md && cp $(BUILD)/lua-reference.md docs/

abi: $(BUILD)/libwfrun.so
	@tests/tools/packages test
	@$(PYTHON) tests/tools/abi.py $<

# These install what is missing first, and so build in a make of their own.
SUBMAKE = $(MAKE) --no-print-directory $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(JOBS))
RUN_TESTS = $(PYTHON) tests/tools/run-tests
# Unoptimised, since the tests spend less time in wfrun's own code than the compiler would need to optimise it.
SANITIZED_CFLAGS = -O0 -g1
SANITIZE_address = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_thread = -fsanitize=thread
# The tests start wfrun thousands of times. It starts faster at a fixed address, where the sanitizers' tables need no
# relocation, and with gcc's two runtimes linked in, as clang's always is.
RUNTIME_address = -no-pie $(if $(findstring clang,$(shell $(CC) --version)),,-static-libasan -static-libubsan)

demo:
	@tests/tools/packages build demo
	+@$(SUBMAKE) all
	@tests/tools/demo $(BUILD)

build-tests:
	@tests/tools/packages build demo test
	+@$(SUBMAKE) all $(BUILD)/unit-tests

build-address build-thread: build-%:
	@tests/tools/packages build demo test sanitize
	+@$(SUBMAKE) BUILD=$(BUILD)/$* CFLAGS='$(SANITIZED_CFLAGS)' INSTRUMENT='$(SANITIZE_$*)' \
		PROGRAM_LDFLAGS='$(RUNTIME_$*)' all $(BUILD)/$*/unit-tests

test: build-tests
	@$(RUN_TESTS) --build $(BUILD)

test-servers: build-tests
	@tests/tools/packages servers
	@$(RUN_TESTS) --build $(BUILD) --servers

test-faults test-slow: test-%: build-tests
	@$(RUN_TESTS) --build $(BUILD) --$*

# ThreadSanitizer needs the address layout that it was written for, hence setarch.
test-address test-thread: test-%: build-%
	@setarch -R $(RUN_TESTS) --build $(BUILD)/$* --label $* $(if $(SOAK),,--rules tests/sanitizers/$*.txt)

# One at a time, also under -j. .ci/run has the same targets, some of them side by side.
test-all:
	+@for target in test test-servers test-faults test-slow test-address test-thread fuzz-quick; do \
		$(MAKE) --no-print-directory $$target || exit; done

soak:
	+@for target in test-faults test-address test-thread lint; do \
		SOAK=1 $(MAKE) --no-print-directory $$target || exit; done
	+@$(MAKE) --no-print-directory fuzz FUZZ_SECONDS=600

coverage:
	@tests/tools/packages build demo test servers
	+@$(SUBMAKE) all
	@$(BUILD)/wfrun tests/coverage.lua

lint:
	@tests/tools/packages build test lint
	+@$(SUBMAKE) $(BUILD)/wfrun
	@WFRUN=$(BUILD)/wfrun tests/tools/lint $(LANGUAGE) $$($(PKG_CONFIG) --cflags lua5.4 2>/dev/null | sed 's/-I/-isystem /g')

format:
	@tests/tools/lint --fix

bench: export GITHUB_ACTIONS =
bench:
	@tests/tools/packages build demo test servers bench
	+@$(SUBMAKE) all
	@$(PYTHON) tests/bench/run $(BUILD)/wfrun
	@$(PYTHON) tests/bench/isolation $(BUILD)/wfrun
	@$(PYTHON) tests/bench/docker $(BUILD)/wfrun
	@$(PYTHON) tests/bench/packages $(BUILD)/wfrun
	@$(PYTHON) tests/bench/rerun $(BUILD)/wfrun
	@$(PYTHON) tests/bench/warm $(BUILD)/wfrun
	@$(PYTHON) tests/bench/bisect $(BUILD)/wfrun
	@$(PYTHON) tests/bench/history $(BUILD)/wfrun
	@$(PYTHON) tests/bench/transfers $(BUILD)/wfrun
	@$(PYTHON) tests/bench/cluster $(BUILD)/wfrun

clean:
	rm -rf $(BUILD)

include tests/fuzz/rules.mk
-include $(OBJECTS:.o=.d)
