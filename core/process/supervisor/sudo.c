/* A sandbox's sudo: the supervisor's program, started with WF_SUDO_FLAG. It follows a hosted runner's rules,
 * which are Ubuntu's with no password.
 *
 * Where the sandbox has many ids, the program is set-uid and really changes user. Where it has one, the
 * command gets a user namespace in which that id has the wanted number, and changes of owner and user only
 * seem to succeed. */
#include "process/supervisor/internal.h"

#include <fnmatch.h>
#include <getopt.h>
#include <grp.h>
#include <pwd.h>
#include <stdarg.h>

enum { MAX_GROUPS = 64 };

/* What sudo's arguments ask for. */
typedef struct request {
    const char *user, *group, *folder;
    bool keeps_env, sets_home, is_login, uses_shell, in_background, only_asks;
    char **kept_names; /* the lists of --preserve-env=, ending in NULL */
    char **words;      /* NAME=VALUE, and then the command */
} request;

typedef struct account {
    uid_t id;
    gid_t group;
    char name[256], home[PATH_MAX], shell[PATH_MAX];
} account;

__attribute__((format(printf, 1, 2))) static _Noreturn void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("sudo: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

static request read_arguments(int argc, char **argv)
{
    static const struct option names[] = {{"user", required_argument, NULL, 'u'},
                                          {"group", required_argument, NULL, 'g'},
                                          {"chdir", required_argument, NULL, 'D'},
                                          {"prompt", required_argument, NULL, 'p'},
                                          {"preserve-env", optional_argument, NULL, 'E'},
                                          {"preserve-groups", no_argument, NULL, 'P'},
                                          {"set-home", no_argument, NULL, 'H'},
                                          {"login", no_argument, NULL, 'i'},
                                          {"shell", no_argument, NULL, 's'},
                                          {"background", no_argument, NULL, 'b'},
                                          {"non-interactive", no_argument, NULL, 'n'},
                                          {"stdin", no_argument, NULL, 'S'},
                                          {"askpass", no_argument, NULL, 'A'},
                                          {"reset-timestamp", no_argument, NULL, 'k'},
                                          {"remove-timestamp", no_argument, NULL, 'K'},
                                          {"validate", no_argument, NULL, 'v'},
                                          {"list", no_argument, NULL, 'l'},
                                          {"version", no_argument, NULL, 'V'},
                                          {0}};
    request asked = {.user = "root", .kept_names = calloc((size_t)argc + 1, sizeof(char *))};
    char **settings = calloc((size_t)argc + 1, sizeof(char *));
    if (!asked.kept_names || !settings)
        die("out of memory");
    size_t kept_count = 0;
    size_t count = 0;
    bool resets = false;
    for (;;) {
        int option = getopt_long(argc, argv, "+u:g:D:p:EPHisbnSAkKvlV", names, NULL);
        /* Options may follow a NAME=VALUE. */
        if (option < 0 && optind < argc && argv[optind][strcspn(argv[optind], "/=")] == '=') {
            settings[count++] = argv[optind++];
            continue;
        }
        if (option < 0)
            break;
        if (option == '?')
            die("usage: sudo [-bEHins] [-u USER] [-g GROUP] [-D FOLDER] [NAME=VALUE]... COMMAND");
        else if (option == 'u')
            asked.user = optarg;
        else if (option == 'g')
            asked.group = optarg;
        else if (option == 'D')
            asked.folder = optarg;
        else if (option == 'E' && optarg)
            asked.kept_names[kept_count++] = optarg;
        else if (option == 'E')
            asked.keeps_env = true;
        else if (option == 'H')
            asked.sets_home = true;
        else if (option == 'i')
            asked.is_login = true;
        else if (option == 's')
            asked.uses_shell = true;
        else if (option == 'b')
            asked.in_background = true;
        else if (option == 'k')
            resets = true;
        else if (strchr("KvlV", option))
            asked.only_asks = true;
    }
    if (resets && optind == argc)
        asked.only_asks = true;
    memcpy(settings + count, argv + optind, (size_t)(argc - optind) * sizeof *argv);
    asked.words = settings;
    return asked;
}

/* Finds a user by name, or by "#ID", which needs no entry. */
static account find_user(const char *wanted)
{
    bool is_number = *wanted == '#';
    account found = {.id = (uid_t)strtoul(wanted + is_number, NULL, 10), .home = "/", .shell = "/bin/sh"};
    found.group = found.id;
    snprintf(found.name, sizeof found.name, "%s", wanted);
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;
    while (file && (entry = fgetpwent(file)))
        if (is_number ? entry->pw_uid == found.id : strcmp(entry->pw_name, wanted) == 0)
            break;
    if (!entry && !is_number)
        die("unknown user %s", wanted);
    if (entry) {
        found.id = entry->pw_uid;
        found.group = entry->pw_gid;
        snprintf(found.name, sizeof found.name, "%s", entry->pw_name);
        snprintf(found.home, sizeof found.home, "%s", entry->pw_dir);
        snprintf(found.shell, sizeof found.shell, "%s", *entry->pw_shell ? entry->pw_shell : "/bin/sh");
    }
    if (file)
        fclose(file);
    return found;
}

static bool has_member(const struct group *entry, const char *name)
{
    for (char *const *member = entry->gr_mem; *member; member++)
        if (strcmp(*member, name) == 0)
            return true;
    return false;
}

/* Lists a user's groups, and makes `wanted` (may be NULL) the primary one. Returns how many there are. */
static size_t find_groups(gid_t groups[MAX_GROUPS], account *user, const char *wanted)
{
    size_t count = 0;
    groups[count++] = user->group;
    bool is_found = !wanted || *wanted == '#';
    if (wanted && is_found)
        user->group = (gid_t)strtoul(wanted + 1, NULL, 10);
    FILE *file = fopen("/etc/group", "re");
    for (const struct group *entry; file && (entry = fgetgrent(file));) {
        if (count < MAX_GROUPS && has_member(entry, user->name))
            groups[count++] = entry->gr_gid;
        if (!is_found && strcmp(entry->gr_name, wanted) == 0) {
            user->group = entry->gr_gid;
            is_found = true;
        }
    }
    if (file)
        fclose(file);
    if (!is_found)
        die("unknown group %s", wanted);
    return count;
}

static bool list_has(const char *list, const char *name)
{
    for (size_t length = strlen(name); list; list = strchr(list, ',')) {
        if (*list == ',')
            list++;
        if (strncmp(list, name, length) == 0 && (!list[length] || list[length] == ','))
            return true;
    }
    return false;
}

/* Says whether a variable passes to the command. Those after "LC_*" stand for what a hosted runner has in
 * /etc/environment, or needs not have: its way to the network. */
static bool is_kept(const request *asked, const char *name)
{
    static const char *const patterns[] = {"TERM",
                                           "COLORTERM",
                                           "DISPLAY",
                                           "XAUTHORITY",
                                           "TZ",
                                           "LANG",
                                           "LANGUAGE",
                                           "LC_*",
                                           "DEBIAN_FRONTEND",
                                           "ACCEPT_EULA",
                                           "DOCKER_BUILDKIT",
                                           "BUILDX_CONFIG",
                                           "Image*",
                                           "AGENT_TOOLSDIRECTORY",
                                           "*_proxy",
                                           "*_PROXY",
                                           "RUNNER_TOOL_CACHE",
                                           "SSL_CERT_*",
                                           "*_CA_BUNDLE",
                                           "NODE_EXTRA_CA_CERTS",
                                           "PIP_BREAK_SYSTEM_PACKAGES"};
    if (asked->keeps_env && strncmp(name, "LD_", 3) != 0)
        return true;
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    for (char **list = asked->kept_names; *list; list++)
        if (list_has(*list, name))
            return true;
    return false;
}

static void set_number(const char *name, unsigned number)
{
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    setenv(name, text, 1);
}

/* Makes the command's variables. Gives its words, which follow the NAME=VALUE. */
static char **set_variables(const request *asked, const account *target, const char *search_path)
{
    char caller[16];
    snprintf(caller, sizeof caller, "#%u", getuid());
    char **inherited = environ;
    environ = NULL;
    for (; *inherited; inherited++) {
        char *value = *inherited;
        const char *name = strsep(&value, "=");
        if (value && is_kept(asked, name))
            setenv(name, value, 1);
    }
    const char *buildx = getenv("BUILDX_CONFIG");
    if (buildx && strcmp(buildx, WF_BUILDX_FOLDER) == 0)
        setenv("BUILDX_CONFIG", WF_SUDO_BUILDX_FOLDER, 1);
    setenv("PATH", search_path, 1);
    setenv("HOME", target->home, asked->sets_home || asked->is_login);
    setenv("SHELL", target->shell, asked->is_login);
    setenv("USER", target->name, 1);
    setenv("LOGNAME", target->name, 1);
    setenv("SUDO_USER", find_user(caller).name, 1);
    set_number("SUDO_UID", getuid());
    set_number("SUDO_GID", getgid());
    char **words = asked->words;
    for (; *words && (*words)[strcspn(*words, "/=")] == '='; words++)
        putenv(*words);
    return words;
}

static void become(account *target, const char *group, bool has_many_ids)
{
    gid_t groups[MAX_GROUPS];
    size_t count = find_groups(groups, target, group);
    char users_map[40], groups_map[40];
    snprintf(users_map, sizeof users_map, "%u %u 1", target->id, geteuid());
    snprintf(groups_map, sizeof groups_map, "%u %u 1", target->group, getegid());
    if (has_many_ids && (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0))
        die("cannot become root: %s. Does this process forbid new privileges?", strerror(errno));
    if (!has_many_ids && do_map_user(users_map, groups_map) < 0)
        die("cannot make a user namespace: %s", strerror(errno));
    if (watch_writes(!has_many_ids) < 0)
        die("cannot install a seccomp filter: %s", strerror(errno));
    if (has_many_ids && (setgroups(count, groups) < 0 || setgid(target->group) < 0 || setuid(target->id) < 0))
        die("cannot become %s: %s", target->name, strerror(errno));
}

/* Joins words for a shell's -c as sudo does, which leaves only their variables to be expanded. */
static char *shell_command(char **words)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (char **word = words; out && *word; word++) {
        if (word != words)
            fputc(' ', out);
        for (const char *at = *word; *at; at++) {
            if (!strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-$", *at))
                fputc('\\', out);
            fputc(*at, out);
        }
    }
    if (!out || fclose(out) != 0)
        die("out of memory");
    return text;
}

static void enter_folder(const request *asked, const account *target)
{
    /* The caller's folder may be below a mount that the first sudo has covered. */
    char here[PATH_MAX];
    const char *usual = asked->is_login ? target->home : getcwd(here, sizeof here);
    if (usual && chdir(usual) < 0 && asked->is_login)
        fprintf(stderr, "sudo: unable to change directory to %s: %s\n", usual, strerror(errno));
    if (asked->folder && chdir(asked->folder) < 0)
        die("unable to change directory to %s: %s", asked->folder, strerror(errno));
}

static _Noreturn void fail_to_run(const char *name, const char *advice)
{
    if (errno != ENOENT)
        die("unable to execute %s: %s", name, strerror(errno));
    if (list_has("apt,apt-get,aptitude,add-apt-repository,apt-add-repository,apt-key,dpkg", basename(name)) &&
        access("/usr/bin/apt-get", F_OK) < 0)
        fprintf(stderr, "::error::%s\n", advice);
    die("%s: command not found", name);
}

int sudo_main(int argc, char **argv)
{
    enum { SEARCH_PATH = 2, ADVICE };
    if (argc <= ADVICE)
        return 1;
    const char *advice = argv[ADVICE];
    argv[ADVICE] = (char[]){"sudo"};
    request asked = read_arguments(argc - ADVICE, argv + ADVICE);
    if (asked.only_asks)
        _exit(0);
    struct stat program;
    bool has_many_ids = stat(WF_SUDO_PROGRAM, &program) == 0 && program.st_mode & S_ISUID;
    account target = find_user(asked.user);
    char **words = set_variables(&asked, &target, argv[SEARCH_PATH]);
    bool uses_shell = asked.is_login || asked.uses_shell;
    if (!*words && !uses_shell)
        die("no command is given");
    become(&target, asked.group, has_many_ids);
    umask(umask(0) | 022);
    enter_folder(&asked, &target);
    if (asked.in_background && fork() > 0)
        _exit(0);
    const char *shell = getenv("SHELL");
    if (!shell)
        shell = target.shell;
    if (uses_shell) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s%s", asked.is_login ? "-" : "", basename(shell));
        execl(shell, name, *words ? "-c" : NULL, shell_command(words), NULL);
        fail_to_run(shell, advice);
    }
    execvp(*words, words);
    fail_to_run(*words, advice);
}
