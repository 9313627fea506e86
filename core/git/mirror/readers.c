/* Who may read a restricted mirror without asking its server: those whom the server has let in before. */
#include "git/mirror/internal.h"

#include "base/digest.h"

#define ANYONE "anyone"

enum { MOST_READERS = 16 };

/* Gives the name under which a mirror's record lists the request's login. */
static const char *reader_name(const wf_mirror_request *request)
{
    const wf_git_address *address = &request->options->address;
    const wf_git_login *login = &request->options->login;
    const char *secret = NULL;
    if (wf_git_address_needs_ssh(address))
        secret = login->ssh_key;
    else if (address->server && login->password)
        secret = wf_format(request->arena, "%s:%s", login->user, login->password);
    if (!secret)
        return ANYONE;
    return wf_digest_name(request->arena,
                          wf_format(request->arena, "%s\n%s", wf_path_name(request->folder), secret));
}

static bool lists(const wf_mirror_request *request, const char *reader)
{
    WF_EACH(known, wf_value_get(request->record, "readers")) {
        if (wf_streq(wf_value_text(known->value), reader))
            return true;
    }
    return false;
}

bool wf_mirror_may_read(const wf_mirror_request *request)
{
    return !request->options->login.is_restricted || lists(request, ANYONE) ||
           lists(request, reader_name(request));
}

int wf_mirror_ask_to_read(wf_mirror_request *request)
{
    const wf_mirror_options *options = request->options;
    int status = WF_ENOTFOUND;
    /* A public repository is then stored for runs without the token too. */
    if (options->address.server && options->login.password) {
        wf_mirror_options anonymous = *options;
        anonymous.login = (wf_git_login){.is_restricted = true, .how_to_grant = options->login.how_to_grant};
        request->options = &anonymous;
        status = wf_listing_fetch(request);
        request->options = options;
    }
    const char *reader = ANYONE;
    if (status == WF_ENOTFOUND) {
        reader = reader_name(request);
        status = wf_listing_fetch(request);
    }
    if (status == WF_OK)
        request->new_reader = reader;
    return status;
}

const wf_value *wf_mirror_readers(const wf_mirror_request *request)
{
    const wf_value *known = wf_value_get(request->record, "readers");
    if (!request->new_reader || lists(request, request->new_reader))
        return known;
    wf_value *readers = wf_array(request->arena);
    wf_push(request->arena, readers, wf_string(request->arena, request->new_reader));
    for (size_t i = 0; i < WF_MIN(wf_value_count(known), (size_t)MOST_READERS - 1); i++)
        wf_push(request->arena, readers, wf_value_at(known, i));
    return readers;
}
