#include "check.h"

int main(void)
{
    version v = parsed("1.20.3-rc1");
    CHECK(v.parts[1] == 20);
    CHECK(strcmp(v.label, "rc1") == 0);
    CHECK(!version_parse(&v, "1.2"));
    CHECK(!version_parse(&v, "1.02.3"));
    CHECK(!version_parse(&v, "1.2.3-"));
    return failures != 0;
}
