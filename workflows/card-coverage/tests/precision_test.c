#include <assert.h>
#include <stdio.h>

#include "../src/reduce.h"

int main(void)
{
    const double values[] = {1e16, 1, 1, 1, 1};
    assert(reduce_sum(values, 5, 1) == 1e16 + 4);
    puts("precision tests passed");
    return 0;
}
