#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "../src/reduce.h"

int main(void)
{
    size_t cards = count_cards(getenv("CARDS"));
    assert(cards > 0);
    double values[1000];
    for (size_t i = 0; i < 1000; i++)
        values[i] = (double)i;
    assert(reduce_sum(values, 1000, cards) == 499500);
    printf("card tests passed on %zu card(s)\n", cards);
    return 0;
}
