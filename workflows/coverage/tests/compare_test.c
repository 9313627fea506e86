#include "check.h"

static int order(const char *a, const char *b)
{
    version left = parsed(a), right = parsed(b);
    return version_compare(&left, &right);
}

int main(void)
{
    CHECK(order("1.9.0", "1.10.0") < 0);
    CHECK(order("2.0.0", "2.0.0") == 0);
    CHECK(order("2.0.0-rc1", "2.0.0") < 0);
    CHECK(order("2.0.0-beta", "2.0.0-alpha") > 0);
    return failures != 0;
}
