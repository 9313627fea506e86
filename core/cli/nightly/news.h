/* news.h: what has changed since the earlier nights, for the digest. */
#pragma once

struct night;

/* Gives the paragraphs that say which of tonight's failures are new, and which tests and metrics have become
 * markedly worse tonight; "" if there is nothing to say. Call it once for every night that has run under
 * --cron, before night_save_end: it notes the failed jobs in the series' history. */
const char *night_news(struct night *tonight);
