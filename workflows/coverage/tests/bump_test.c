#include "check.h"

int main(void)
{
    version v = parsed("1.4.7-rc1"), next = version_bump(&v, VERSION_MINOR), wanted = parsed("1.5.0");
    CHECK(version_compare(&next, &wanted) == 0);
    return failures != 0;
}
