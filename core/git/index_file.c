#include "git/index_file.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

enum { HEADER_SIZE = 12, ENTRY_SIZE = 62, ENTRY_ALIGNMENT = 8, OUR_STAGE = 2 };

const git_index_entry *wf_index_find(wf_index_range range, const char *path, size_t known)
{
    for (size_t low = 0, high = range.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(range.first[middle].path + known, path + known);
        if (order == 0)
            return &range.first[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* Counts the entries that sort before `prefix`, and with `inclusive` also those that start with it. */
static size_t count_before(wf_index_range range, wf_span prefix, bool inclusive)
{
    size_t low = 0;
    for (size_t high = range.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strncmp(range.first[middle].path, prefix.ptr, prefix.len);
        if (order < 0 || (order == 0 && inclusive))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

wf_index_range wf_index_below(wf_index_range range, wf_span prefix)
{
    if (!range.count)
        return range;
    size_t start = count_before(range, prefix, false);
    return (wf_index_range){range.first + start, count_before(range, prefix, true) - start};
}

static void add_words(wf_buf *out, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        wf_buf_add(out, &(uint32_t){htobe32(words[i])}, sizeof *words);
}

static void encode_entry(wf_buf *out, const git_index_entry *entry)
{
    const uint32_t words[] = {(uint32_t)entry->ctime.seconds,
                              entry->ctime.nanoseconds,
                              (uint32_t)entry->mtime.seconds,
                              entry->mtime.nanoseconds,
                              entry->dev,
                              entry->ino,
                              entry->mode,
                              entry->uid,
                              entry->gid,
                              entry->file_size};
    size_t length = strlen(entry->path);
    uint16_t flags = htobe16((uint16_t)WF_MIN(length, (size_t)GIT_INDEX_ENTRY_NAMEMASK));
    add_words(out, words, WF_COUNT(words));
    wf_buf_add(out, entry->id.id, GIT_OID_RAWSZ);
    wf_buf_add(out, &flags, sizeof flags);
    wf_buf_add(out, entry->path, length);
    wf_buf_repeat(out, '\0', ENTRY_ALIGNMENT - (ENTRY_SIZE + length) % ENTRY_ALIGNMENT);
}

void wf_index_encode(wf_buf *out, wf_index_range range, const git_oid *checksum)
{
    wf_buf_puts(out, "DIRC");
    add_words(out, (const uint32_t[]){2, (uint32_t)range.count}, 2);
    for (size_t i = 0; i < range.count; i++)
        encode_entry(out, &range.first[i]);
    wf_buf_add(out, checksum->id, GIT_OID_RAWSZ);
}

/* Appends an entry, or folds it into the last one if both are sides of a conflict. Returns false if it is out
 * of order or has no path, as in a split index. */
static bool add_entry(wf_index_file *index, git_index_entry entry)
{
    int stage = GIT_INDEX_ENTRY_STAGE(&entry);
    if (stage)
        entry = (git_index_entry){.mode = entry.mode, .id = entry.id, .path = entry.path};
    if (index->list.len) {
        git_index_entry *last = (git_index_entry *)(index->list.ptr + index->list.len) - 1;
        int order = strcmp(last->path, entry.path);
        if (order == 0 && stage == OUR_STAGE)
            *last = entry;
        if (order >= 0)
            return order == 0 && stage;
    }
    wf_buf_add(&index->list, &entry, sizeof entry);
    return *entry.path && *entry.path != '/';
}

/* Makes the entries that were added the index's own. */
static int finish(wf_index_file *index, wf_error *err)
{
    WF_TRY(wf_arena_check(&index->arena, err));
    WF_TRY(wf_buf_check(&index->list, err));
    index->entries = wf_index_range_of(&index->list);
    return WF_OK;
}

/* Takes `size` bytes off `rest`. Gives NULL if it has fewer. */
static const char *take(wf_span *rest, size_t size)
{
    const char *taken = rest->ptr;
    if (size > rest->len)
        return NULL;
    *rest = (wf_span){taken + size, rest->len - size};
    return taken;
}

/* Takes the text before `end` off `rest`, and that byte too. Returns false if it has no such byte. */
static bool take_until(wf_span *out, wf_span *rest, char end)
{
    const char *found = memchr(rest->ptr, end, rest->len);
    if (!found)
        return false;
    *out = (wf_span){rest->ptr, (size_t)(found - rest->ptr)};
    return take(rest, out->len + 1) != NULL;
}

/* Reads the 32-bit number that has `position` others before it. */
static uint32_t word_at(const char *bytes, size_t position)
{
    uint32_t word;
    memcpy(&word, bytes + position * sizeof word, sizeof word);
    return be32toh(word);
}

static uint16_t flags_at(const char *bytes)
{
    uint16_t flags;
    memcpy(&flags, bytes, sizeof flags);
    return be16toh(flags);
}

/* Takes all of an entry but its path. */
static bool take_fields(git_index_entry *entry, wf_span *rest)
{
    const char *bytes = take(rest, ENTRY_SIZE);
    if (!bytes)
        return false;
    *entry = (git_index_entry){.ctime = {(int32_t)word_at(bytes, 0), word_at(bytes, 1)},
                               .mtime = {(int32_t)word_at(bytes, 2), word_at(bytes, 3)},
                               .ino = word_at(bytes, 5),
                               .mode = word_at(bytes, 6),
                               .file_size = word_at(bytes, 9),
                               .flags = flags_at(bytes + ENTRY_SIZE - sizeof entry->flags)};
    memcpy(entry->id.id, bytes + 10 * sizeof(uint32_t), GIT_OID_RAWSZ);
    if (!(entry->flags & GIT_INDEX_ENTRY_EXTENDED))
        return true;
    bytes = take(rest, sizeof entry->flags_extended);
    if (bytes)
        entry->flags_extended = flags_at(bytes);
    return bytes != NULL;
}

/* Takes the path of the entry that began at `start`, with its padding. */
static const char *take_whole_path(wf_span *rest, const char *start)
{
    wf_span path;
    if (!take_until(&path, rest, '\0') || !take(rest, (size_t)(start - rest->ptr) % ENTRY_ALIGNMENT))
        return NULL;
    return path.ptr;
}

/* Takes a number in git's variable-length form. Gives SIZE_MAX if it is cut off, or too large for a path. */
static size_t take_varint(wf_span *rest)
{
    for (size_t number = 0; number < PATH_MAX; number++) {
        const char *byte = take(rest, 1);
        if (!byte)
            break;
        number = number << 7 | (size_t)(*byte & 0x7f);
        if (!(*byte & 0x80))
            return number;
    }
    return SIZE_MAX;
}

/* Takes a path of version 4, which says how much to cut off the one before, and what to add. */
static const char *take_shortened_path(wf_span *rest, wf_arena *arena, const char *previous)
{
    size_t cut = take_varint(rest);
    size_t length = strlen(previous);
    wf_span added;
    if (cut > length || !take_until(&added, rest, '\0'))
        return NULL;
    char *path = wf_alloc(arena, length - cut + added.len + 1, 1);
    if (path)
        memcpy(mempcpy(path, previous, length - cut), added.ptr, added.len);
    return path;
}

static bool take_entries(wf_index_file *index, wf_span *rest, uint32_t version, size_t count)
{
    const char *previous = "";
    if (count > rest->len / ENTRY_SIZE || !wf_buf_reserve(&index->list, count * sizeof(git_index_entry)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *start = rest->ptr;
        git_index_entry entry;
        if (!take_fields(&entry, rest))
            return false;
        if (version == 4)
            entry.path = take_shortened_path(rest, &index->arena, previous);
        else
            entry.path = take_whole_path(rest, start);
        if (!entry.path)
            return false;
        index->needs_git |= !add_entry(index, entry);
        previous = entry.path;
    }
    return true;
}

/* Takes the record of a folder in `parent`, and those of the folders in it, off the extension TREE. `parent`
 * is NULL for the root. */
static bool take_trees(wf_index_file *index, wf_span *rest, const char *parent)
{
    wf_span name, entries, subtrees;
    uint64_t count;
    if (!take_until(&name, rest, '\0') || !take_until(&entries, rest, ' ') ||
        !take_until(&subtrees, rest, '\n') || !wf_parse_digits(subtrees, 10, &count))
        return false;
    const char *folder = parent ? wf_format(&index->arena, "%s%s/", parent, name.ptr) : "";
    if (index->arena.failed || strlen(folder) >= PATH_MAX)
        return false;
    bool is_outdated = *entries.ptr == '-';
    if (!is_outdated) {
        const char *id = take(rest, GIT_OID_RAWSZ);
        if (!id)
            return false;
        wf_set(&index->arena, index->trees, folder,
               wf_string_copy(&index->arena, (wf_span){id, GIT_OID_RAWSZ}));
    }
    for (; count; count--)
        if (!take_trees(index, rest, folder))
            return false;
    return true;
}

static bool take_extension(wf_index_file *index, wf_span *rest)
{
    const char *header = take(rest, 2 * sizeof(uint32_t));
    if (!header)
        return false;
    wf_span content = {rest->ptr, word_at(header, 1)};
    if (!take(rest, content.len))
        return false;
    bool is_optional = *header >= 'A' && *header <= 'Z';
    index->needs_git |= !is_optional;
    if (memcmp(header, "TREE", 4) == 0) {
        index->trees = wf_map(&index->arena);
        if (!take_trees(index, &content, NULL))
            index->trees = NULL; /* they only save time */
    }
    return true;
}

/* Returns false if the bytes are no index. Like git, it does not verify the checksum at their end. */
static bool parse(wf_index_file *index)
{
    if (index->bytes.len < HEADER_SIZE + GIT_OID_RAWSZ || memcmp(index->bytes.ptr, "DIRC", 4) != 0)
        return false;
    wf_span rest = {index->bytes.ptr + HEADER_SIZE, index->bytes.len - HEADER_SIZE - GIT_OID_RAWSZ};
    git_oid_fromraw(&index->checksum, (const unsigned char *)rest.ptr + rest.len);
    uint32_t version = word_at(index->bytes.ptr, 1);
    index->needs_git = version < 2 || version > 4;
    if (index->needs_git)
        return true;
    if (!take_entries(index, &rest, version, word_at(index->bytes.ptr, 2)))
        return false;
    while (rest.len)
        if (!take_extension(index, &rest))
            return false;
    return true;
}

int wf_index_file_read(wf_index_file *index, const char *path, wf_error *err)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (fd < 0 && errno == ENOENT)
        return WF_OK;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    if (wf_read_all(&index->bytes, fd, SIZE_MAX) < 0)
        return wf_fail_errno(err, "read %s", path);
    index->written = info.st_mtim;
    bool is_whole = parse(index);
    WF_TRY(finish(index, err));
    if (!is_whole)
        return wf_fail(err, WF_EINVAL,
                       "%s is damaged; remove it, and `git reset` makes a new one with nothing staged", path);
    if (!index->needs_git)
        return WF_OK;
    wf_index_file_free(index);
    return wf_fail(err, WF_EUNSUPPORTED, "only git can read %s", path);
}

/* Adds a line of a listing: "<tag> <mode> <id> <stage>\t<path>". */
static bool add_line(wf_index_file *index, wf_span line)
{
    enum { MODE_AT = 2, ID_AT = 9, STAGE_AT = ID_AT + GIT_OID_HEXSZ + 1, PATH_AT = STAGE_AT + 2 };
    git_index_entry entry = {0};
    if (line.len <= PATH_AT || line.ptr[PATH_AT - 1] != '\t' ||
        git_oid_fromstrn(&entry.id, line.ptr + ID_AT, GIT_OID_HEXSZ) < 0)
        return false;
    if (line.ptr[0] == 'S')
        entry.flags_extended = GIT_INDEX_ENTRY_SKIP_WORKTREE;
    entry.flags = (uint16_t)((line.ptr[STAGE_AT] & 3) << GIT_INDEX_ENTRY_STAGESHIFT);
    entry.mode = (uint32_t)strtoul(line.ptr + MODE_AT, NULL, 8);
    entry.path = wf_strndup(&index->arena, line.ptr + PATH_AT, line.len - PATH_AT);
    return index->arena.failed || add_entry(index, entry);
}

int wf_index_file_from_listing(wf_index_file *index, wf_span listing, wf_error *err)
{
    for (wf_span line; listing.len && wf_split(&listing, '\0', &line);)
        if (!add_line(index, line))
            return wf_fail(err, WF_ESYSTEM, "git ls-files printed an unexpected line: %.*s", (int)line.len,
                           line.ptr);
    return finish(index, err);
}

bool wf_index_file_tree(git_oid *out, const wf_index_file *index, wf_span folder)
{
    char key[PATH_MAX];
    if (folder.len >= sizeof key)
        return false;
    *(char *)mempcpy(key, folder.ptr, folder.len) = '\0';
    const wf_value *id = wf_value_get(index->trees, key);
    if (id)
        git_oid_fromraw(out, (const unsigned char *)wf_value_span(id).ptr);
    return id != NULL;
}

static bool is_same_time(git_index_time recorded, struct timespec now)
{
    return recorded.seconds == (int32_t)now.tv_sec &&
           (!recorded.nanoseconds || recorded.nanoseconds == now.tv_nsec);
}

/* Whether a time of a file is in the index's own tick of the clock, or later. The file could then have
 * changed again, and kept that time. */
static bool is_racy(const wf_index_file *index, git_index_time recorded, struct timespec now)
{
    if (now.tv_sec != index->written.tv_sec)
        return now.tv_sec > index->written.tv_sec;
    return !recorded.nanoseconds || now.tv_nsec >= index->written.tv_nsec;
}

/* Whether git has set an entry's size to 0, as it does on finding that a racy file has changed. */
static bool is_smudged(const git_index_entry *entry)
{
    return !entry->file_size && git_oid_streq(&entry->id, WF_EMPTY_BLOB) != 0;
}

/* Unlike git, it trusts neither assume-unchanged nor core.trustctime, and finds a file racy by its ctime too:
 * an edit can keep everything else. */
bool wf_index_file_is_current(const wf_index_file *index, const git_index_entry *entry,
                              const struct stat *info)
{
    if (is_racy(index, entry->mtime, info->st_mtim) || is_racy(index, entry->ctime, info->st_ctim))
        return false;
    if (is_smudged(entry) || (entry->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD))
        return false;
    return entry->file_size == (uint32_t)info->st_size && entry->ino == (uint32_t)info->st_ino &&
           is_same_time(entry->mtime, info->st_mtim) && is_same_time(entry->ctime, info->st_ctim);
}

void wf_index_file_free(wf_index_file *index)
{
    wf_arena_free(&index->arena);
    wf_buf_free(&index->bytes);
    wf_buf_free(&index->list);
    *index = (wf_index_file){0};
}
