#include "net/aws.h"

#include "base/file.h"
#include "net/url.h"

enum { FILE_LIMIT = 1 << 20 };

static const char *text_or(const wf_value *object, const char *key, const char *otherwise)
{
    const char *text = wf_text_at(object, key);
    return *text ? text : otherwise;
}

static const char *keep_trimmed(wf_arena *arena, wf_span text)
{
    text = wf_trim(text);
    return wf_strndup(arena, text.ptr, text.len);
}

/* Adds the settings of one section. What is indented below `s3 =` is named `s3.NAME`. */
static void read_section(wf_value *settings, wf_arena *arena, wf_span text, const char *section)
{
    bool inside = false;
    const char *group = NULL;
    for (wf_span raw, name; wf_split(&text, '\n', &raw);) {
        wf_span line = wf_trim(raw);
        if (!line.len || *line.ptr == '#' || *line.ptr == ';')
            continue;
        if (*line.ptr == '[') {
            line = (wf_span){line.ptr + 1, line.len - 1};
            inside = wf_split(&line, ']', &name) && wf_span_is(wf_trim(name), section);
            group = NULL;
        } else if (inside && wf_split(&line, '=', &name)) {
            const char *key = keep_trimmed(arena, name);
            const char *value = keep_trimmed(arena, line);
            if (group && wf_is_space(*raw.ptr)) {
                wf_set_text(arena, settings, wf_format(arena, "%s.%s", group, key), value);
            } else {
                wf_set_text(arena, settings, key, value);
                group = *value ? NULL : key;
            }
        }
    }
}

static int read_aws_file(wf_span *out, wf_arena *arena, const wf_value *env, const char *variable,
                         const char *name, wf_error *err)
{
    const char *home = text_or(env, "HOME", NULL);
    const char *path = text_or(env, variable, NULL);
    if (!path && home)
        path = wf_format(arena, "%s/.aws/%s", home, name);
    if (path && home && wf_starts_with(path, "~/"))
        path = wf_path_join(arena, home, path + 2);
    WF_AUTO_BUF wf_buf text = {0};
    if (path && wf_exists(path))
        WF_TRY(wf_read_file(&text, path, FILE_LIMIT, err));
    *out = wf_span_of(wf_buf_keep(&text, arena));
    return WF_OK;
}

static int read_profile(wf_value *settings, wf_arena *arena, const wf_value *env, const char *name,
                        wf_error *err)
{
    wf_span config, credentials;
    WF_TRY(read_aws_file(&config, arena, env, "AWS_CONFIG_FILE", "config", err));
    WF_TRY(read_aws_file(&credentials, arena, env, "AWS_SHARED_CREDENTIALS_FILE", "credentials", err));
    if (wf_streq(name, "default"))
        read_section(settings, arena, config, name);
    read_section(settings, arena, config, wf_format(arena, "profile %s", name));
    if (wf_find(settings, "services"))
        read_section(settings, arena, config,
                     wf_format(arena, "services %s", wf_text_at(settings, "services")));
    read_section(settings, arena, credentials, name);
    if (!wf_value_count(settings) && !wf_streq(name, "default"))
        return wf_fail(err, WF_EINVAL, "there is no AWS profile '%s' in ~/.aws/credentials or ~/.aws/config",
                       name);
    return WF_OK;
}

/* Takes the credentials from `source`, the variables or a profile. A profile's names are the variables' in
 * lower case, and the search ignores case. */
static int take_keys(wf_aws *out, const wf_value *source, const char *profile, wf_error *err)
{
    out->key = text_or(source, "AWS_ACCESS_KEY_ID", NULL);
    out->secret = text_or(source, "AWS_SECRET_ACCESS_KEY", NULL);
    out->token = text_or(source, "AWS_SESSION_TOKEN", NULL);
    if (out->key && !out->secret)
        return wf_fail(err, WF_EINVAL, "there is an AWS_ACCESS_KEY_ID, but no AWS_SECRET_ACCESS_KEY");
    if (!out->key)
        return wf_fail(
            err, WF_EINVAL,
            "there are no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put keys "
            "in the profile '%s' (for roles and SSO, `aws configure export-credentials` gives them)",
            profile);
    if (strpbrk(out->key, "\r\n"))
        return wf_fail(err, WF_EINVAL, "AWS_ACCESS_KEY_ID holds a line break");
    return WF_OK;
}

bool wf_aws_is_region(const char *text)
{
    return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")];
}

int wf_aws_read(wf_aws *out, wf_arena *arena, const wf_value *env, const char *profile, wf_error *err)
{
    const char *name = profile;
    if (!name)
        name = text_or(env, "AWS_PROFILE", "default");
    wf_value *settings = wf_object(arena);
    WF_TRY(read_profile(settings, arena, env, name, err));
    bool keys_in_env = !profile && *wf_text_at(env, "AWS_ACCESS_KEY_ID");
    WF_TRY(take_keys(out, keys_in_env ? env : settings, name, err));
    out->region = text_or(env, "AWS_REGION",
                          text_or(env, "AWS_DEFAULT_REGION", text_or(settings, "region", "us-east-1")));
    const char *by_profile = text_or(settings, "s3.endpoint_url", text_or(settings, "endpoint_url", NULL));
    const char *by_variable = text_or(env, "AWS_ENDPOINT_URL_S3", text_or(env, "AWS_ENDPOINT_URL", NULL));
    out->endpoint = by_variable;
    if (!by_variable || (profile && by_profile))
        out->endpoint = by_profile;
    if (!wf_aws_is_region(out->region))
        return wf_fail(err, WF_EINVAL, "'%s' is not an AWS region", out->region);
    if (out->endpoint && !wf_is_http_url(out->endpoint))
        return wf_fail(err, WF_EINVAL, "the S3 endpoint '%s' is not an http:// or https:// URL",
                       wf_url_shown(arena, out->endpoint));
    return wf_arena_check(arena, err);
}
