/* budget.h: decides which entries of a store fit under its size limit. Offer the most valuable one first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct wf_budget {
    uint64_t left;
} wf_budget;

/* Takes `size` from the budget if that much is left, and returns whether it did. An entry that does not fit
 * takes nothing, even if it is in use and so must stay: it is removed alone, now or later, and does not push
 * out the smaller ones behind it. */
static inline bool wf_budget_take(wf_budget *budget, uint64_t size)
{
    if (size > budget->left)
        return false;
    budget->left -= size;
    return true;
}
