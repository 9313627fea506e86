#include "job/github/twirp.h"

#include "job/internal.h"

#define PACKAGE WF_TWIRP_PATH "github.actions.results.api.v1."
#define PROTOBUF "application/protobuf"

enum { MAX_MESSAGE_SIZE = 64 << 10 };
enum { OK = 200, UNAUTHORIZED = 401, UNSUPPORTED_MEDIA_TYPE = 415 };

void wf_twirp_set_integer(wf_arena *arena, wf_value *message, const char *name, double number)
{
    wf_set_text(arena, message, name, wf_format(arena, "%.0f", number));
}

static void refuse_in_twirp(wf_incoming *request, int status, const char *message)
{
    static const struct {
        int status;
        const char *code;
    } codes[] = {{401, "unauthenticated"}, {403, "permission_denied"}, {404, "not_found"},
                 {409, "already_exists"},  {500, "internal"},          {501, "unimplemented"}};
    const char *code = "invalid_argument";
    for (size_t i = 0; i < WF_COUNT(codes); i++) {
        if (codes[i].status == status)
            code = codes[i].code;
    }
    wf_value *body = wf_object(request->arena);
    wf_set_text(request->arena, body, "code", code);
    wf_set_text(request->arena, body, "msg", message);
    wf_respond_json(request, status, body);
}

static const wf_twirp_method *find_method(const wf_incoming *request)
{
    const char *service = wf_path_parent(request->arena, request->path);
    const wf_twirp_method *method = NULL;
    if (wf_streq(service, PACKAGE "CacheService"))
        method = wf_cache_methods;
    else if (wf_streq(service, PACKAGE "ArtifactService"))
        method = wf_artifact_methods;
    for (; method && method->name; method++) {
        if (wf_streq(method->name, wf_path_name(request->path)))
            return method;
    }
    return NULL;
}

static bool has_type(const wf_incoming *request, const char *type)
{
    return wf_starts_with(wf_text_at(request->headers, "content-type"), type);
}

static int call_method(wf_incoming *request, wf_error *err)
{
    const wf_twirp_method *method = find_method(request);
    wf_twirp_call call = {.request = request,
                          .arena = request->arena,
                          .job = request->user,
                          .answer = wf_object(request->arena)};
    if (has_type(request, PROTOBUF))
        WF_TRY(wf_twirp_read_protobuf(&call.given, call.arena, request->body, method->given, err));
    else
        WF_TRY(wf_twirp_read_json(&call.given, call.arena, request->body, method->given, err));
    WF_TRY(method->serve(&call, err));
    WF_TRY(wf_arena_check(call.arena, err));
    if (!call.answer)
        return WF_OK;
    if (has_type(request, PROTOBUF))
        return wf_respond(request, OK, PROTOBUF,
                          wf_twirp_write_protobuf(call.arena, call.answer, method->answered));
    return wf_respond_json(request, OK, call.answer);
}

int wf_serve_twirp(wf_incoming *request, wf_error *err)
{
    (void)err;
    request->format_refusal = refuse_in_twirp;
    if (wf_github_credential(request, NULL) != WF_RUNTIME_TOKEN)
        return wf_refuse(request, UNAUTHORIZED, "the token is not this job's ACTIONS_RUNTIME_TOKEN");
    const wf_twirp_method *method = find_method(request);
    if (!method || !wf_streq(request->method, "POST"))
        return wf_github_refuse_unserved(request);
    if (!has_type(request, "application/json") && !(has_type(request, PROTOBUF) && method->answered[0].name))
        return wf_refuse(request, UNSUPPORTED_MEDIA_TYPE, "the Content-Type must be application/json");
    return wf_read_body(request, MAX_MESSAGE_SIZE, call_method);
}
