"""A made-up C project, whose Makefile knows every dependency and whose test takes a second."""

from pathlib import Path

from measuring import make_repository

MODULES = 77  # with the header, the test and the Makefile, 80 files
MAKEFILE = """CFLAGS = -O2 -Wall -MMD -MP
OBJECTS := $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))

build/test: $(OBJECTS)
\t$(CC) -o $@ $^

build/%.o: src/%.c Makefile | build
\t$(CC) $(CFLAGS) -c -o $@ $<

build:
\tmkdir -p $@

check: build/test
\tbuild/test

.PHONY: check
-include $(OBJECTS:.o=.d)
"""
FUNCTION = """
int format_{module}_{number}(char *out, size_t size, const int *values, size_t count)
{{
    size_t used = 0;
    for (size_t i = 0; i < count && used < size; i++)
        used += (size_t)snprintf(out + used, size - used, "%d,", abs(values[i] * {number} + {module}));
    return (int)strlen(out);
}}
"""
TEST = """#include "project.h"

#include <unistd.h>

int main(void)
{
    sleep(1);
    printf("total %%d\\n", %s);
    return 0;
}
"""


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_module(project: Path, module: int, value: int) -> None:
    functions = "".join(FUNCTION.format(module=module, number=number) for number in range(1, 9))
    write(project / f"src/module{module}.c",
          f'#include "project.h"\n\nint value_{module}(void) {{ return {value}; }}\n{functions}')


def make_project(project: Path) -> None:
    """Commits nothing. Its test prints the sum of one value from each module."""
    make_repository(project)
    for module in range(MODULES):
        write_module(project, module, 0)
    write(project / "src/project.h", "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\n"
          + "".join(f"int value_{module}(void);\n" for module in range(MODULES)))
    write(project / "src/test.c", TEST % " + ".join(f"value_{module}()" for module in range(MODULES)))
    write(project / "Makefile", MAKEFILE)
    write(project / ".gitignore", "/build\n")
