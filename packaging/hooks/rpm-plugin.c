/*
 * A transaction plugin for librpm, and so for rpm, dnf and zypper. It names the package files to
 * `binauth hook rpm` before anything is unpacked, and has binauth settle afterwards.
 *
 * One build serves every distribution, so it is linked against neither librpm nor libc, and
 * declares the little that it needs of rpm's interface.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define BINAUTH "/usr/bin/binauth"

enum { RPMRC_OK = 0, RPMRC_FAIL = 2 };
enum { RPMTRANS_FLAG_TEST = 1, RPMTRANS_FLAG_BUILD_PROBS = 2 };
enum { RPMCALLBACK_INST_OPEN_FILE = 4, RPMCALLBACK_INST_CLOSE_FILE = 8 };
enum { TR_ADDED = 1 };
enum { RPMSIG_SIGNATURE_TYPE = 2 };

static int (*rpmtsFlags)(void *transaction);
static const char *(*rpmtsRootDir)(void *transaction);
static int (*rpmtsNElements)(void *transaction);
static void *(*rpmtsElement)(void *transaction, int index);
static void *(*rpmtsNotify)(void *transaction, void *element, int what, long amount, long total);
static int (*rpmteType)(void *element);
static int (*rpmteVerified)(void *element);
static int (*Fileno)(void *file);

/* Python loads librpm privately, so its functions are looked up in the library that calls us. */
static int init(void *plugin, void *transaction)
{
    Dl_info caller;
    void *librpm;

    if (!dladdr(__builtin_return_address(0), &caller)
        || !(librpm = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD)))
        return RPMRC_FAIL;
#define FIND(name) (name = dlsym(librpm, #name))
    /* rpm before 4.16 does not say what it verified. */
    FIND(rpmteVerified);
    int found = FIND(rpmtsFlags) && FIND(rpmtsRootDir) && FIND(rpmtsNElements)
        && FIND(rpmtsElement) && FIND(rpmtsNotify) && FIND(rpmteType) && FIND(Fileno);
    dlclose(librpm);
    return found ? RPMRC_OK : RPMRC_FAIL;
}

/* Not a rehearsal, not for an image, and binauth has not just been removed. */
static int concerns_binauth(void *transaction)
{
    const char *root = rpmtsRootDir(transaction);

    return !(rpmtsFlags(transaction) & (RPMTRANS_FLAG_TEST | RPMTRANS_FLAG_BUILD_PROBS))
        && (!root || strcmp(root, "/") == 0) && access(BINAUTH, F_OK) == 0;
}

/* Writes `signed PATH` or `unsigned PATH`, and a NUL. Only the front end knows where the file is. */
static int describe(void *transaction, void *element, int list)
{
    char link[32], path[PATH_MAX];
    void *file = rpmtsNotify(transaction, element, RPMCALLBACK_INST_OPEN_FILE, 0, 0);

    if (!file)
        return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", Fileno(file));
    int length = readlink(link, path, sizeof path);
    rpmtsNotify(transaction, element, RPMCALLBACK_INST_CLOSE_FILE, 0, 0);
    int is_signed = rpmteVerified && rpmteVerified(element) & RPMSIG_SIGNATURE_TYPE;
    return length > 0
        && dprintf(list, "%s %.*s%c", is_signed ? "signed" : "unsigned", length, path, 0) > 0;
}

static int run(char *const command[], int input)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        dup2(input, STDIN_FILENO);
        execv(BINAUTH, command);
        perror("cannot run " BINAUTH);
        _exit(127);
    }
    while (child > 0 && waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return RPMRC_FAIL;
    return child > 0 && status == 0 ? RPMRC_OK : RPMRC_FAIL;
}

/* The variable is tested here too, so that rpm can replace a binauth that cannot run. */
static int is_skipped(void)
{
    const char *skip = getenv("BINAUTH_SKIP_HOOKS");

    /* A chroot without /proc is not the host either. */
    return (skip && strcmp(skip, "1") == 0) || access("/proc/self/fd", F_OK) != 0;
}

static int before(void *plugin, void *transaction)
{
    if (!concerns_binauth(transaction) || is_skipped())
        return RPMRC_OK;
    int list = memfd_create("binauth-packages", MFD_CLOEXEC), is_whole = list >= 0, added = 0;
    for (int index = 0; is_whole && index < rpmtsNElements(transaction); index++) {
        void *element = rpmtsElement(transaction, index);
        if (rpmteType(element) == TR_ADDED) {
            is_whole = describe(transaction, element, list);
            added++;
        }
    }
    int result = RPMRC_OK;
    if (!is_whole || lseek(list, 0, SEEK_SET) != 0) {
        dprintf(STDERR_FILENO, "binauth: cannot find the files of the packages\n");
        result = RPMRC_FAIL;
    } else if (added) {
        result = run((char *[]){ "binauth", "hook", "rpm", NULL }, list);
    }
    close(list);
    return result;
}

static int after(void *plugin, void *transaction, int outcome)
{
    if (!concerns_binauth(transaction) || is_skipped())
        return RPMRC_OK;
    return run((char *[]){ "binauth", "hook", "settle", "rpm", NULL }, STDIN_FILENO);
}

/* rpm's `struct rpmPluginHooks_s`, with room for the hooks that are not used, and for later ones. */
void *binauth_hooks[32] = { init, NULL, before, after };
