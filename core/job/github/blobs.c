/* A job's blobs and their signed URLs. */
#include "job/artifacts.h"
#include "job/caches.h"
#include "job/github/blob_parts.h"
#include "net/url.h"

#include <openssl/crypto.h>

enum { MAX_BLOBS = 100000 };
enum { FORBIDDEN = 403 };

void wf_blobs_free(wf_blobs *blobs)
{
    for (size_t i = 0; i < wf_blob_count(blobs); i++) {
        if (wf_blob_at(blobs, i)->upload)
            wf_open_upload_free(wf_blob_at(blobs, i)->upload);
    }
    for (int kind = 0; kind < WF_BLOB_KINDS; kind++)
        wf_draft_folder_close(&blobs->drafts[kind]);
    wf_buf_free(&blobs->all);
    wf_arena_free(&blobs->arena);
}

int wf_blob_drafts(const wf_draft_folder **out, wf_incoming *request, wf_blob_kind kind, wf_error *err)
{
    const wf_job_run *job = request->user;
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    wf_draft_folder *drafts = &blobs->drafts[kind];
    *out = drafts;
    if (drafts->path)
        return WF_OK;
    if (kind == WF_CACHE_BLOB)
        return wf_cache_open_draft(drafts, &blobs->arena, job->config->cache_folder, err);
    return wf_draft_folder_open(drafts, &blobs->arena, wf_job_artifacts_folder(request->arena, job), err);
}

static const char *signature_of(const wf_incoming *request, const char *path)
{
    const wf_job_run *job = request->user;
    return wf_digest_name(request->arena, wf_format(request->arena, "%s\n%s", job->github.signing_key, path));
}

/* Azure's client wants an account and a container in the URL. */
int wf_blob_add(wf_blob **out, const char **url, wf_incoming *request, const char *file, wf_error *err)
{
    wf_job_run *job = request->user;
    wf_blobs *blobs = &job->github.blobs;
    if (wf_blob_count(blobs) >= MAX_BLOBS)
        return wf_fail(err, WF_EINVAL, "a job may make at most %d uploads and downloads", MAX_BLOBS);
    const char *path = wf_format(request->arena, WF_BLOBS_PATH "job/%zu", wf_blob_count(blobs));
    *url = wf_format(request->arena, "%s%s?sig=%s", job->github.url, path, signature_of(request, path));
    *out = WF_NEW(&blobs->arena, wf_blob);
    file = wf_strdup(&blobs->arena, file);
    WF_TRY(wf_arena_check(&blobs->arena, err));
    (*out)->file = file;
    wf_buf_add(&blobs->all, out, sizeof(void *));
    return wf_buf_check(&blobs->all, err);
}

/* Gives the blob that a request's URL is signed for, or NULL. */
static wf_blob *find_blob(const wf_incoming *request)
{
    const char *given = wf_text_at(request->query, "sig");
    const char *expected = signature_of(request, request->path);
    uint64_t number;
    if (!*given || strlen(given) != strlen(expected) || CRYPTO_memcmp(given, expected, strlen(given)) != 0 ||
        !wf_parse_digits(wf_span_of(wf_path_name(request->path)), 10, &number))
        return NULL;
    WF_AUTO_UNLOCK_BLOBS wf_blobs *blobs = wf_lock_blobs(request);
    return number < wf_blob_count(blobs) ? wf_blob_at(blobs, number) : NULL;
}

static void refuse_in_xml(wf_incoming *request, int status, const char *message)
{
    const char *code = status == FORBIDDEN ? "AuthenticationFailed" : "InvalidInput";
    wf_set_response_header(request, "x-ms-error-code", code);
    wf_respond(request, status, "application/xml",
               wf_span_of(wf_format(request->arena, "<Error><Code>%s</Code><Message>%s</Message></Error>",
                                    code, wf_url_escape(request->arena, message, " ,:;'()/"))));
}

int wf_serve_blob(wf_incoming *request, wf_error *err)
{
    request->format_refusal = refuse_in_xml;
    wf_blob *target = find_blob(request);
    if (!target)
        return wf_refuse(request, FORBIDDEN, "the URL's signature is not one of this job's");
    bool reads = wf_word_in(request->method, "GET HEAD");
    if (!reads && !wf_streq(request->method, "PUT"))
        return wf_github_refuse_unserved(request);
    if (reads != target->is_download)
        return wf_refuse(request, FORBIDDEN, "the URL is not signed for %s", reads ? "reading" : "writing");
    wf_set_response_header(request, "ETag", wf_format(request->arena, "\"%s\"", wf_path_name(request->path)));
    if (!reads)
        return wf_blob_put(request, target, err);
    if (wf_find(request->query, "comp"))
        return wf_github_refuse_unserved(request);
    return wf_blob_get(request, target, err);
}
