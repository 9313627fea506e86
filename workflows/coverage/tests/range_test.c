#include "check.h"

int main(void)
{
    version v = parsed("1.4.7");
    CHECK(version_in_range(&v, "^1.2.0"));
    CHECK(!version_in_range(&v, "~1.2.0"));
    CHECK(version_in_range(&v, "=1.4.7"));
    CHECK(version_in_range(&v, "<2.0.0"));
    CHECK(!version_in_range(&v, ">1.4.7"));
    CHECK(!version_in_range(&v, "latest"));
    return failures != 0;
}
