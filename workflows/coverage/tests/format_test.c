#include "check.h"

int main(void)
{
    char text[16];
    version v = parsed("4.0.1-beta");
    CHECK(version_format(text, sizeof text, &v) && strcmp(text, "4.0.1-beta") == 0);
    CHECK(!version_format(text, 4, &v));
    return failures != 0;
}
