#include "image/pull.h"

#include "image/registry_blobs.h"

enum { RETRIES = 3 };

typedef struct puller {
    wf_image_source source;
    const wf_pull *pull;
    wf_registry registry;
    wf_image_store *store;
    wf_blob_downloads *downloads;
} puller;

static int get_document(wf_http_response *out, puller *self, const char *kind, const char *version,
                        wf_error *err)
{
    /* A job that has a stored copy to fall back on does not wait for a registry that is down. */
    bool has_fallback = self->pull->stored_id && self->pull->options->pull == WF_PULL_ALWAYS;
    return wf_registry_get(
        out, &self->registry, wf_format(self->registry.arena, "%s/%s", kind, version),
        (wf_http_request){.limit = WF_DOCUMENT_LIMIT, .retries = has_fallback ? 0 : RETRIES}, err);
}

static int read_document(wf_span *out, wf_image_source *source, const char *digest, bool is_manifest,
                         wf_error *err)
{
    puller *self = (puller *)source;
    WF_AUTO_BUF wf_buf stored = {0};
    if (!is_manifest && wf_streq(digest, self->pull->stored_id) &&
        wf_read_file(&stored, wf_image_store_config_path(self->store, digest), WF_DOCUMENT_LIMIT, err) == 0) {
        *out = (wf_span){wf_buf_keep(&stored, self->registry.arena), stored.len};
        return wf_arena_check(self->registry.arena, err);
    }
    wf_http_response response;
    WF_TRY(get_document(&response, self, is_manifest ? "manifests" : "blobs", digest, err));
    *out = response.body;
    return WF_OK;
}

static int start_downloads(wf_image_source *source, const wf_image_plan *plan, const bool *missing,
                           wf_error *err)
{
    puller *self = (puller *)source;
    size_t count = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < wf_value_count(plan->blobs); i++) {
        if (!missing[i])
            continue;
        count++;
        bytes += (uint64_t)wf_number_at(wf_value_at(plan->blobs, i), "size");
    }
    if (!count)
        return WF_OK;
    char size[WF_NUMBER_SIZE];
    wf_say(&self->pull->images->messages, false, "Pulling %s: %zu of %zu layers, %s",
           self->pull->reference.name, count, wf_value_count(plan->blobs), wf_size_text(size, bytes));
    return wf_blob_downloads_start(&self->downloads, &self->registry, plan->blobs, missing,
                                   self->store->scratch, err);
}

static int open_layer(int *out, wf_image_source *source, const wf_image_plan *plan, size_t index,
                      wf_error *err)
{
    (void)plan;
    return wf_blob_downloads_take(out, ((puller *)source)->downloads, index, err);
}

static int make_plan(wf_image_plan *out, puller *self, wf_error *err)
{
    wf_arena *arena = self->registry.arena;
    const wf_pull *pull = self->pull;
    wf_http_response response;
    WF_TRY(get_document(&response, self, "manifests", pull->reference.version, err));
    const char *expected = wf_get_text(response.headers, "docker-content-digest");
    if (pull->reference.pinned)
        expected = pull->reference.version;
    /* Schema 1 has a digest of another kind, and is refused by name below. */
    bool is_signed = wf_ends_with(wf_text_at(response.headers, "content-type"), "+prettyjws");
    if (wf_is_digest(expected) && (pull->reference.pinned || !is_signed))
        WF_TRY(wf_digest_expect("its manifest", expected, wf_digest_of(arena, response.body), err));
    WF_TRY(wf_plan_from_manifest(out, arena, &self->source, response.body, pull->platform, err));
    if (pull->options->platform && !wf_plan_suits(out, pull->platform))
        return wf_fail(err, WF_ENOTFOUND, "there is no image for %s, only for %s", pull->platform,
                       out->platform);
    wf_plan_warn_if_foreign(out, pull->images, pull->reference.name, pull->platform);
    return WF_OK;
}

static int pull_into_store(wf_image_plan *plan, puller *self, wf_error *err)
{
    WF_TRY(wf_image_store_open(self->store, self->registry.arena, self->pull->images, WF_IMAGE_STORE_CREATE,
                               err));
    WF_TRY(make_plan(plan, self, err));
    WF_TRY(wf_image_store_scratch(self->store, err));
    WF_TRY(wf_plan_install(plan, self->store, &self->source, err));
    return wf_plan_name(plan, self->store, self->pull->reference.name, self->pull->platform, err);
}

int wf_pull_image(wf_image_plan *out, wf_image_store *store, wf_arena *arena, const wf_pull *pull,
                  wf_error *err)
{
    puller self = {.source = {.read = read_document, .expect = start_downloads, .open = open_layer},
                   .pull = pull,
                   .registry = {.arena = arena, .images = pull->images, .reference = &pull->reference},
                   .store = store};
    const wf_image_options *options = pull->options;
    self.registry.searched = options->is_for_job;
    if (options->identity_token && *options->identity_token)
        self.registry.credentials =
            (wf_credentials){.identity_token = options->identity_token, .origin = "the workflow"};
    else if (options->username && *options->username)
        self.registry.credentials = (wf_credentials){.username = options->username,
                                                     .password = options->password ? options->password : "",
                                                     .origin = "the workflow"};
    int status = pull_into_store(out, &self, err);
    wf_blob_downloads_end(self.downloads);
    wf_http_pool_free(&self.registry.pool);
    if (options->is_refused)
        *options->is_refused = status < 0 && self.registry.has_refused;
    return status;
}
