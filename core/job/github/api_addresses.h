/* api_addresses.h: the addresses in the API's requests and answers, as text. Any thread. */
#pragma once

#include "base/value.h"

/* Says whether every server takes a request's target for the path that it decodes to here. One that does not
 * could leave the API, or hide which repository it is about. */
bool wf_is_plain_target(const char *target, const char *decoded_path);
/* Replaces the start `from` with `to` in the addresses of a JSON text. Those are the strings under the keys
 * that GitHub has addresses under. Neither start ends in a slash. */
wf_span wf_rebase_json(wf_arena *arena, wf_span json, const char *from, const char *to);
/* Does the same in a value. The result shares with it all that stays as it is. */
const wf_value *wf_rebase_value(wf_arena *arena, const wf_value *value, const char *from, const char *to);
/* Does the same in a Link or Location header. */
const char *wf_rebase_links(wf_arena *arena, const char *header, const char *from, const char *to);
