/* A library that LD_PRELOAD puts into every program that an import starts. Before one changes a path outside the
 * scratch folder, it tells keeper.py through the socket beside this library, and waits. With no answer, the call fails.
 *
 * This code also runs in the child of a vfork, so it allocates nothing. Its system calls are raw, so no watcher logs them.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define STARTS(text, start) (!strncmp(text, start, sizeof(start) - 1))
typedef long (*Function)(long, ...);
static struct sockaddr_un address = {AF_UNIX};
static const char *library;

/* dlsym gives the oldest version of posix_spawn. */
static Function next(const char *name) {
#ifdef __GLIBC__
    void *newest = STARTS(name, "posix_spawn") ? dlvsym(RTLD_NEXT, name, "GLIBC_2.15") : NULL;
    if (newest) return newest;
    dlerror();
#endif
    return dlsym(RTLD_NEXT, name);
}

static void find_socket(void) {
    Dl_info own;
    if (library || !dladdr(&address, &own)) return;
    snprintf(address.sun_path, sizeof address.sun_path, "%s.socket", own.dli_fname);
    library = own.dli_fname;
}

static int send_all(int line, const char *data, long size) {
    for (long sent; size > 0; data += sent, size -= sent)
        if ((sent = send(line, data, size, MSG_NOSIGNAL)) < 0 && (sent = 0, errno != EINTR)) return 0;
    return 1;
}

/* Sends a size and then words. Returns the connection if the answer is yes, and else -1. */
static int ask(const char *verb, const char *first, const char *second, char **more) {
    const char *words[] = {verb, first, second};
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), size = 0, is_sent;
    char answer = 0;
    find_socket();
    for (int n = 0; n < 3 || (more && more[n - 3]); n++) size += strlen(n < 3 ? words[n] : more[n - 3]) + 1;
    while (!(is_sent = !connect(line, (void *)&address, sizeof address)) && errno == EINTR) continue;
    is_sent = is_sent && send_all(line, (char *)&size, sizeof size);
    for (int n = 0; is_sent && (n < 3 || (more && more[n - 3])); n++) {
        const char *word = n < 3 ? words[n] : more[n - 3];
        is_sent = send_all(line, word, strlen(word) + 1);
    }
    while (is_sent && syscall(SYS_read, line, &answer, 1) < 0 && errno == EINTR) continue;
    if (answer == 'x') syscall(SYS_fcntl, line, F_SETFD, 0); /* it closes when the new program ends */
    return answer == 'y' || answer == 'x' ? line : (syscall(SYS_close, line), -1);
}

static int tell(const char *verb, const char *first, const char *second) {
    int line = ask(verb, first, second, NULL);
    return line >= 0 && (syscall(SYS_close, line), 1);
}

/* `real` has PATH_MAX zeros. */
static int resolve(int folder, const char *path, char *real) {
    char link[40];
    int file = syscall(SYS_openat, folder, path, O_PATH | O_CLOEXEC);
    if (file < 0) return 0;
    sprintf(link, "/proc/self/fd/%d", file);
    syscall(SYS_readlinkat, AT_FDCWD, link, real, PATH_MAX - NAME_MAX - 2);
    return syscall(SYS_close, file), 1;
}

/* Finds the real place of a path, and says whether keeper.py must hear of it. A link to nothing is left to that. */
static int locate(int folder, const char *path, int follows, char *real) {
    char above[PATH_MAX], *name;
    if (!path || !*path || strlen(path) >= PATH_MAX - 2) return 0;
    if (!follows || !resolve(folder, path, real)) {
        name = above + sprintf(above, "%s%s", *path == '/' ? "/" : "./", path);
        while (name > above + 1 && name[-1] == '/') *--name = 0;
        if (!(name = strrchr(above + 1, '/'))) return 0;
        *name++ = 0;
        if (!resolve(folder, above, real)) return 0;
        snprintf(real + strlen(real), NAME_MAX + 2, "%s%s", real[1] ? "/" : "", name);
        if (follows && syscall(SYS_readlinkat, AT_FDCWD, real, above, 1) > 0) return 1;
    }
    if (STARTS(real, "/dev/")) return STARTS(real, "/dev/shm/");
    return *real == '/' && !STARTS(real, SCRATCH) && !STARTS(real, "/proc/") && !STARTS(real, "/sys/");
}

static int may(const char *verb, int folder, const char *path) {
    char real[PATH_MAX] = "";
    return !locate(folder, path, !strcmp(verb, "write"), real) || tell(verb, real, "");
}

static int may_move(int folder, const char *path, int other_folder, const char *other) {
    char from[PATH_MAX] = "", to[PATH_MAX] = "";
    return !(locate(folder, path, 0, from) | locate(other_folder, other, 0, to)) || !*from || !*to ||
           tell("move", from, to);
}

/* A wrapped function takes at most six arguments, a to f, each of which fits a register. r is its result. */
#define WRAP(name, is_allowed, failure, ...) \
    static Function real_##name; \
    long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
    long wrap_##name(long a, long b, long c, long d, long e, long f) { \
        int error = errno; \
        if (!real_##name && !(real_##name = next(#name))) return errno = ENOSYS, failure; \
        if (!(is_allowed)) return errno = EROFS, failure; \
        errno = error; \
        long r = real_##name(a, b, c, d, e, f); \
        error = errno; \
        __VA_ARGS__; \
        return errno = error, r; \
    }
#define IF(name, is_allowed) WRAP(name, is_allowed, -1)
#define BOTH(name, ...) WRAP(name, __VA_ARGS__) WRAP(name##64, __VA_ARGS__)
#define AT(folder, path) (int)folder, (char *)path
#define A AT(AT_FDCWD, a)
#define B AT(AT_FDCWD, b)
#define WRITE(...) may("write", __VA_ARGS__) /* through a link */
#define ENTRY(...) may("entry", __VA_ARGS__)
#define OPEN(flags, ...) (!(flags & (O_ACCMODE | O_CREAT | O_TRUNC)) || WRITE(__VA_ARGS__))
#define FOPEN (!strpbrk((char *)b, "wa+") || WRITE(A))
#define TEMPORARY(name) BOTH(name, 1, -1, (int)r < 0 || may("made", A))

BOTH(open, OPEN(b, A), -1) IF(__open_2, OPEN(b, A)) IF(__open64_2, OPEN(b, A))
BOTH(openat, OPEN(c, AT(a, b)), -1) IF(__openat_2, OPEN(c, AT(a, b))) IF(__openat64_2, OPEN(c, AT(a, b)))
BOTH(fopen, FOPEN, 0) BOTH(freopen, FOPEN, 0) BOTH(creat, WRITE(A), -1) BOTH(truncate, WRITE(A), -1)
WRAP(posix_spawn_file_actions_addopen, OPEN(d, AT(AT_FDCWD, c)), EROFS)
IF(chmod, WRITE(A)) IF(fchmodat, WRITE(AT(a, b))) IF(chown, WRITE(A)) IF(fchownat, WRITE(AT(a, b)))
IF(utime, WRITE(A)) IF(utimes, WRITE(A)) IF(utimensat, WRITE(AT(a, b)))
IF(unlink, ENTRY(A)) IF(remove, ENTRY(A)) IF(rmdir, ENTRY(A)) IF(unlinkat, ENTRY(AT(a, b)))
IF(mkdir, ENTRY(A)) IF(mkdirat, ENTRY(AT(a, b))) IF(symlink, ENTRY(B)) IF(symlinkat, ENTRY(AT(b, c)))
IF(link, WRITE(A) && ENTRY(B)) IF(linkat, WRITE(AT(a, b)) && ENTRY(AT(c, d)))
IF(rename, may_move(A, B)) IF(renameat, may_move(AT(a, b), AT(c, d))) IF(renameat2, may_move(AT(a, b), AT(c, d)))
TEMPORARY(mkstemp) TEMPORARY(mkstemps) TEMPORARY(mkostemp) TEMPORARY(mkostemps)
WRAP(mkdtemp, 1, 0, !r || may("made", A))

/* Starts a program, whose path is in `args` at `at`, and whose arguments and environment are at `last - 1` and `last`.
 * This library is put back into a cleared environment. It is kept from sccache, whose server outlives the import. */
static long start(Function starter, long *args, int at, int last) {
    char *program = (char *)args[at], **given = (char **)args[last], here[PATH_MAX] = "", preload[2 * PATH_MAX];
    const char *theirs = "", *name = strrchr(program, '/') ? strrchr(program, '/') + 1 : program;
    int count = 0, error;
    while (given && given[count]) count++;
    char *environment[count + 2];
    for (count = 0; given && *given; given++)
        if (STARTS(*given, "LD_PRELOAD=")) theirs = strchr(*given, '=') + 1;
        else environment[count++] = *given;
    syscall(SYS_getcwd, here, sizeof here);
    int line = ask("start", here, program, (char **)args[last - 1]);
    if (line < 0) return errno = EROFS, at ? EROFS : -1;
    int is_there = strstr(theirs, library) != NULL;
    snprintf(preload, sizeof preload, "LD_PRELOAD=%s%s%s", theirs, is_there ? "" : " ", is_there ? "" : library);
    if (!strcmp(name, "sccache") && is_there) memset(strstr(preload, library), ' ', strlen(library));
    environment[count] = preload, environment[count + 1] = NULL, args[last] = (long)environment;
    long result = starter(args[0], args[1], args[2], args[3], args[4], args[5]);
    return error = errno, syscall(SYS_close, line), errno = error, result;
}
#define STARTER(name, at, last) \
    static Function real_##name; \
    long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
    long wrap_##name(long a, long b, long c, long d, long e, long f) { \
        return start(real_##name ?: next(#name), (long[]){a, b, c, d, e, f}, at, last); \
    }
STARTER(execve, 0, 2) STARTER(execvpe, 0, 2) STARTER(posix_spawn, 1, 5) STARTER(posix_spawnp, 1, 5)
int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
int execvp(const char *name, char *const argv[]) { return execvpe(name, argv, environ); }

/* AddressSanitizer stops a program in which another library comes before its own. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* After a vfork it is too late for these. */
__attribute__((constructor)) static void begin(void) {
    int error = errno;
    find_socket(), real_execve = next("execve"), real_execvpe = next("execvpe");
    errno = error;
}
