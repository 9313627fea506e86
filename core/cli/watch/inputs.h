/* inputs.h: what a run has read of the user's files, and whether that has changed since. Any thread.
 *
 * A run's inputs are a value:
 *
 *   snapshot   its snapshot; absent if it ended before it had one
 *   files      absolute path -> stamp, for what it read apart from that. A folder's path ends in '/'
 *
 * A stamp is a text that changes whenever its file or folder does. */
#pragma once

#include "base/value.h"

/* Tells whether a file's name is one that editors give their swap, lock and backup files. */
bool is_editor_file(const char *name);

/* Adds a file or folder to `files` with the stamp that it has now, unless it is there already. */
void inputs_add(wf_arena *arena, wf_value *files, const char *path);
/* Sets a file's stamp from the text that was read from it. */
void inputs_add_text(wf_arena *arena, wf_value *files, const char *path, wf_span text);

/* Each of these adds what has changed to the map `changes`, as keys that a person can read. */

/* Compares the `files` with the disk. */
void inputs_compare_files(wf_value *changes, wf_arena *arena, const wf_value *inputs, const char *root);
/* Compares the snapshot with a later one, or NULL if that could not be taken. Changes to the absolute paths
 * among the keys of `excluded` do not count, nor those to editors' files that git does not track. */
void inputs_compare_snapshot(wf_value *changes, wf_arena *arena, const wf_value *inputs,
                             const wf_value *later, const wf_value *excluded);
