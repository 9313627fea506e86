#include <assert.h>
#include <stdio.h>

#include "../src/reduce.h"

int main(void)
{
    const double values[] = {1, 2, 3, 4, 5};
    assert(count_cards(NULL) == 0);
    assert(count_cards("a,b,c") == 3);
    assert(slice_start(5, 2, 1) == 3);
    assert(slice_start(5, 2, 2) == 5);
    assert(reduce_sum(values, 5, 2) == 15);
    assert(reduce_sum(values, 5, 8) == 15);
    puts("unit tests passed");
    return 0;
}
