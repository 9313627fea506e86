#include "reduce.h"

size_t count_cards(const char *list)
{
    if (!list || !*list)
        return 0;
    size_t cards = 1;
    for (; *list; list++)
        cards += *list == ',';
    return cards;
}

size_t slice_start(size_t count, size_t cards, size_t card)
{
    size_t longer = count % cards;
    return card * (count / cards) + (card < longer ? card : longer);
}

static double sum_slice(const double *values, size_t start, size_t end)
{
    double sum = 0, lost = 0;
    for (size_t i = start; i < end; i++) {
        double value = values[i] - lost, next = sum + value;
        lost = (next - sum) - value;
        sum = next;
    }
    return sum;
}

double reduce_sum(const double *values, size_t count, size_t cards)
{
    if (cards == 0) {
        return sum_slice(values, 0, count);
    }
    double sum = 0;
    for (size_t card = 0; card < cards; card++) {
        sum += sum_slice(values, slice_start(count, cards, card), slice_start(count, cards, card + 1));
    }
    return sum;
}
