// Sums an array in slices, one for each card. The processor stands in for the cards.
#ifndef REDUCE_H
#define REDUCE_H

#include <stddef.h>

// The number of ids in a list such as "card0,card1", which may be NULL.
size_t count_cards(const char *list);

// Where a card's slice of `count` items starts. It ends where the next card's starts.
size_t slice_start(size_t count, size_t cards, size_t card);

// Compensates for rounding, so that small values are not lost beside large ones.
double reduce_sum(const double *values, size_t count, size_t cards);

#endif
