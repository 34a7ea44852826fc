/* The watcher: a library that LD_PRELOAD puts into every program of a build step, to log what the step looks at.
 *
 * BUILDPY_WATCH names the log, which all the step's processes append to. Each line has a letter and a path, and may
 * have a value and a digest, with tabs between them. buildpy/staleness/log.py says what the letters mean.
 *
 * This code also runs in the child of a vfork, and before malloc is ready. So it allocates nothing and takes no lock.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define VARIABLE "BUILDPY_WATCH="
#define MOST_HASHED (4 << 20) /* bytes; as in facts.py */
#define SLOTS (1 << 14)
#define STARTS(text, start) (!strncmp(text, start, sizeof(start) - 1))

static char setting[PATH_MAX], library[PATH_MAX], base[PATH_MAX]; /* `base` is the folder where ninja runs */
static const char *log_path = setting + sizeof VARIABLE - 1;      /* empty while nothing is watched */
static int is_ccache;
static uint64_t logged[SLOTS]; /* hashes of the lines that the log has, up to the offset `caught_up` */
static off_t caught_up;

/* ---- Digests: BLAKE2b with 16 bytes of output (RFC 7693). A file may be touched before any check has read it. ---- */

static const uint64_t IV[] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
                              0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};
/* The order of a block's words in each round, as hex digits. */
static const uint64_t SIGMA[] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8,
                                 0x905724afe1bc683d, 0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a,
                                 0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0};
#define ROTATE(x, n) ((x) >> (n) | (x) << (64 - (n)))
#define HALF(i, a, b, c, d, p, q) \
    v[a] += v[b] + block[order >> (60 - 4 * (i)) & 15], v[d] = ROTATE(v[d] ^ v[a], p), \
    v[c] += v[d], v[b] = ROTATE(v[b] ^ v[c], q)
#define MIX(i, a, b, c, d) HALF(2 * i, a, b, c, d, 32, 24), HALF(2 * i + 1, a, b, c, d, 16, 63)
#define FOLD(i) h[i] ^= v[i] ^ v[i + 8]

static void compress(uint64_t *h, const uint64_t *block, uint64_t length, int is_last) {
    uint64_t v[] = {h[0],  h[1],  h[2],  h[3],  h[4],           h[5],  h[6],                     h[7],
                    IV[0], IV[1], IV[2], IV[3], IV[4] ^ length, IV[5], is_last ? ~IV[6] : IV[6], IV[7]};
    for (int round = 0; round < 12; round++) {
        uint64_t order = SIGMA[round % 10];
        MIX(0, 0, 4, 8, 12), MIX(1, 1, 5, 9, 13), MIX(2, 2, 6, 10, 14), MIX(3, 3, 7, 11, 15);
        MIX(4, 0, 5, 10, 15), MIX(5, 1, 6, 11, 12), MIX(6, 2, 7, 8, 13), MIX(7, 3, 4, 9, 14);
    }
    FOLD(0), FOLD(1), FOLD(2), FOLD(3), FOLD(4), FOLD(5), FOLD(6), FOLD(7);
}

/* Binaries are left to the check, which hashes each once and not once for every step. */
static char *put_digest(char *end, int file, long size) {
    uint64_t h[8], words[1024];
    const long room = sizeof words;
    memcpy(h, IV, sizeof h);
    h[0] ^= 0x01010010;
    for (long at = 0; at < size || !at; at += 128) {
        if (at % room == 0) {
            long wanted = size - at < room ? size - at : room;
            memset(words, 0, room);
            if (syscall(SYS_pread64, file, words, wanted, at) != wanted) return end;
            if (!at && (STARTS((char *)words, "\177ELF") || STARTS((char *)words, "!<arch>"))) return end;
        }
        compress(h, words + at % room / 8, at + 128 < size ? at + 128 : size, at + 128 >= size);
    }
    return end + sprintf(end, "\t%016lx%016lx", __builtin_bswap64(h[0]), __builtin_bswap64(h[1]));
}

/* ---- The log ---- */

/* Whether the log is known to have a line, leaving aside its digest. With `add`, it is from now on. */
static int is_logged(const char *line, int add) {
    uint64_t hash = 0xcbf29ce484222325;
    for (int tabs = 0; *line != '\n' && (tabs += *line == '\t') < 3; line++) hash = (hash ^ *line) * 0x100000001b3;
    uint64_t *slot = logged + (hash >> 20) % (SLOTS - 8);
    for (int tries = 0; tries < 7 && *slot && *slot != hash; tries++) slot++;
    return add ? (*slot = hash, 1) : *slot == hash;
}

/* Learn what the step's other processes have logged. Each pass of a GPU compile reads much the same headers. */
static void catch_up(int log) {
    char text[4 * PATH_MAX], *line, *end;
    long size;
    do {
        off_t from = caught_up;
        if ((size = syscall(SYS_pread64, log, text, sizeof text, from)) <= 0) return;
        for (line = text; (end = memchr(line, '\n', text + size - line)); line = end + 1) is_logged(line, 1);
        caught_up = from + (line - text);
    } while (size == sizeof text && line > text);
}

static char *put_text(char *end, const char *text) {
    for (int n = 0; text[n] && n < PATH_MAX; n++) *end++ = text[n] == '\t' ? 1 : text[n] == '\n' ? 2 : text[n];
    return end;
}

/* The real path of an open folder. `path` must be filled with zeros. */
static char *path_of(int folder, char path[PATH_MAX]) {
    char link[40];
    if (folder == AT_FDCWD) return syscall(SYS_getcwd, path, PATH_MAX), path;
    sprintf(link, "/proc/self/fd/%d", folder);
    return syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1), path;
}

/* What a relative path starts from, unless that is `base`. */
static char *put_folder(char *end, int folder) {
    char path[PATH_MAX] = "";
    return strcmp(path_of(folder, path), base) ? put_text(put_text(end, path), "/") : end;
}

/* `file`, unless it is -1, is open on the path, and is hashed. */
static void emit(char letter, int folder, const char *path, const char *value, int file, long size) {
    char line[3 * PATH_MAX + 64], *end = line;
    int is_write = strchr("wag", letter) != NULL; /* the order of these counts, so none is left out */
    if (!*log_path || !path || !*path) return;
    if (is_ccache && !strchr("benxpim", letter) && !(is_write && *path != '/')) return; /* the cache's own files */
    *end++ = letter, *end++ = '\t';
    if (*path != '/' && !strchr("vne", letter)) end = put_folder(end, folder);
    end = put_text(end, path);
    if (value) *end++ = '\t', end = put_text(end, value);
    *end = '\n';
    if (STARTS(line + 2, "/proc/") || STARTS(line + 2, "/sys/")) return;
    if (STARTS(line + 2, "/dev/") && !STARTS(line + 2, "/dev/shm/")) return;
    if (!is_write && is_logged(line, 0)) return;
    /* It is opened anew each time, as a program may close or reuse any descriptor. */
    int log = syscall(SYS_openat, AT_FDCWD, log_path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (log < 0) return; /* the step has ended, and left this process behind */
    catch_up(log);
    if (is_write || !is_logged(line, 0)) {
        if (file >= 0 && size <= MOST_HASHED) end = put_digest(end, file, size);
        *end++ = '\n';
        if (syscall(SYS_write, log, line, end - line) != end - line) { /* a log with a gap must not pass for whole */
            dprintf(2, "error: cannot write %s; is the disk full?\n", log_path);
            _exit(1);
        }
    }
    syscall(SYS_close, log);
}

static void say(char letter, int folder, const char *path) { emit(letter, folder, path, NULL, -1, 0); }

/* Log what is at a path now. Pipes and sockets are no inputs. */
static void look(char letter, int folder, const char *path, int file) {
    struct stat s;
    char stamp[128];
    if (!*log_path || !path) return;
    if (file >= 0 ? syscall(SYS_fstat, file, &s) : syscall(SYS_newfstatat, folder, path, &s, 0)) {
        say('-', folder, path);
    } else if (S_ISDIR(s.st_mode) && letter != 'l') {
        say('d', folder, path);
    } else if (S_ISDIR(s.st_mode) || S_ISREG(s.st_mode)) {
        sprintf(stamp, "%lu %ld %ld %ld %u", (unsigned long)s.st_ino, (long)s.st_size,
                s.st_mtim.tv_sec * 1000000000 + s.st_mtim.tv_nsec, s.st_ctim.tv_sec * 1000000000 + s.st_ctim.tv_nsec,
                s.st_mode);
        emit(letter == 'l' && S_ISREG(s.st_mode) ? 's' : letter, folder, path, stamp, file, s.st_size);
    }
}

/* Paths that start from an open folder are logged from its real path, so the way to it must be logged too. */
static void entered(int folder, const char *path, int file) {
    char real[PATH_MAX] = "";
    struct stat s;
    if (*log_path && file >= 0 && !syscall(SYS_fstat, file, &s) && S_ISDIR(s.st_mode))
        emit('r', folder, path, path_of(file, real), -1, 0);
}

/* ---- Calls that take a path ---- */

/* dlsym gives the oldest version of some functions, and none of those that glibc keeps only for old programs. */
static void *next(const char *name) {
    void *found = dlsym(RTLD_NEXT, name);
#ifdef __GLIBC__
    const char *versions[] = {"GLIBC_2.27", "GLIBC_2.17", "GLIBC_2.15", "GLIBC_2.4", "GLIBC_2.3.3", "GLIBC_2.3",
                              "GLIBC_2.2.5"};
    void *newest = NULL;
    if (!found || strstr("realpath glob64 nftw64 posix_spawnp", name))
        for (int n = 0; n < 7 && !newest; n++) newest = dlvsym(RTLD_NEXT, name, versions[n]);
    if (newest) return dlerror(), newest;
#endif
    return found;
}

/* A wrapped function takes at most six arguments, a to f, each of which fits a register. r is its result. */
typedef long (*Function)(long, ...);
#define AROUND(name, before, ...) \
    static Function real_##name; \
    long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
    long wrap_##name(long a, long b, long c, long d, long e, long f) { \
        int error = errno; \
        if (!real_##name && !(real_##name = (Function)next(#name))) return errno = ENOSYS, -1; \
        before; \
        errno = error; \
        long r = real_##name(a, b, c, d, e, f); \
        error = errno; \
        __VA_ARGS__; \
        return errno = error, r; \
    }
#define AFTER(name, ...) AROUND(name, , __VA_ARGS__)
#define BOTH(name, ...) AFTER(name, __VA_ARGS__) AFTER(name##64, __VA_ARGS__)
#define AT(folder, path) (int)folder, (char *)path
#define A AT(AT_FDCWD, a)
#define B AT(AT_FDCWD, b)

static void opened(int folder, const char *path, int flags, int file) {
    int access = flags & O_ACCMODE;
    if (file < 0 && errno == ENOENT) return say('-', folder, path);
    if (file < 0 || (access != O_WRONLY && !(flags & (O_TRUNC | O_EXCL)))) look('f', folder, path, file);
    if (access == O_RDONLY) entered(folder, path, file);
    if (file >= 0 && access != O_RDONLY && (flags & O_TMPFILE) != O_TMPFILE)
        say(flags & O_APPEND ? 'a' : 'w', folder, path);
}
static void fopened(const char *path, const char *mode, FILE *file) {
    int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    opened(AT_FDCWD, path, access | (*mode == 'w' ? O_TRUNC : *mode == 'a' ? O_APPEND : 0), file ? fileno(file) : -1);
}
BOTH(open, opened(A, b, r)) AFTER(__open_2, opened(A, b, r)) AFTER(__open64_2, opened(A, b, r))
BOTH(openat, opened(AT(a, b), c, r)) AFTER(__openat_2, opened(AT(a, b), c, r))
AFTER(__openat64_2, opened(AT(a, b), c, r))
BOTH(fopen, fopened((char *)a, (char *)b, (FILE *)r)) BOTH(freopen, fopened((char *)a, (char *)b, (FILE *)r))

static void linked(int folder, const char *path, long found) {
    char target[PATH_MAX] = "";
    int is_missing = found < 0 && errno == ENOENT; /* a link to nothing would be an answer too */
    if (is_missing) say('-', folder, path);
    if (is_missing || (found >= 0 && syscall(SYS_readlinkat, folder, path, target, sizeof target - 1) > 0))
        emit('k', folder, path, target, -1, 0);
}
#define ASKED(...) ((int)r && errno == ENOENT ? say('-', __VA_ARGS__) : look('s', __VA_ARGS__, -1))
#define NOT_FOLLOWED(is_so, ...) ASKED(__VA_ARGS__); if (errno = error, is_so) linked(__VA_ARGS__, (int)r)
BOTH(stat, ASKED(A)) BOTH(__xstat, ASKED(B)) BOTH(lstat, NOT_FOLLOWED(1, A)) BOTH(__lxstat, NOT_FOLLOWED(1, B))
BOTH(fstatat, NOT_FOLLOWED(d & AT_SYMLINK_NOFOLLOW, AT(a, b)))
BOTH(__fxstatat, NOT_FOLLOWED(e & AT_SYMLINK_NOFOLLOW, AT(b, c)))
AFTER(statx, NOT_FOLLOWED(c & AT_SYMLINK_NOFOLLOW, AT(a, b)))
AFTER(access, ASKED(A)) AFTER(eaccess, ASKED(A)) AFTER(euidaccess, ASKED(A)) AFTER(faccessat, ASKED(AT(a, b)))
AROUND(chdir, int file = syscall(SYS_openat, A, O_PATH); opened(A, O_PATH, file); syscall(SYS_close, file), )
AFTER(opendir, look('l', A, -1); entered(A, r ? dirfd((DIR *)r) : -1))
AFTER(fdopendir, look('l', a, ".", -1)) BOTH(scandir, look('l', A, -1))

static void resolved(long path, long real) {
    if (real && !strcmp((char *)path, (char *)real)) return;
    look('s', AT(AT_FDCWD, path), -1);
    if (real) emit('r', AT(AT_FDCWD, path), (char *)real, -1, 0);
}
AFTER(readlink, linked(A, r)) AFTER(__readlink_chk, linked(A, r)) AFTER(readlinkat, linked(AT(a, b), r))
AFTER(realpath, resolved(a, r)) AFTER(__realpath_chk, resolved(a, r)) AFTER(canonicalize_file_name, resolved(a, r))

#define MADE(...) if ((int)r != -1) say('w', __VA_ARGS__)
#define GONE(...) if ((int)r != -1) say('g', __VA_ARGS__)
BOTH(creat, MADE(A)) BOTH(mkstemp, MADE(A)) BOTH(mkstemps, MADE(A)) BOTH(mkostemp, MADE(A))
AFTER(mkdtemp, if (r) say('w', A)) AFTER(mkdir, MADE(A)) AFTER(mkdirat, MADE(AT(a, b)))
AFTER(rename, GONE(A); MADE(B)) AFTER(renameat, GONE(AT(a, b)); MADE(AT(c, d)))
AFTER(renameat2, GONE(AT(a, b)); MADE(AT(c, d)))
AFTER(unlink, GONE(A)) AFTER(remove, GONE(A)) AFTER(rmdir, GONE(A)) AFTER(unlinkat, GONE(AT(a, b)))
AFTER(link, look('s', A, -1); MADE(B)) AFTER(linkat, look('s', AT(a, b), -1); MADE(AT(c, d)))
AFTER(symlink, MADE(B)) AFTER(symlinkat, MADE(AT(b, c)))

/* The C library walks folders by calls of its own, which no wrapper sees. So the walk is made once more, in view. */
static int visit(const char *path, const struct stat *s, int kind, struct FTW *place) {
    return look('l', AT_FDCWD, path, -1), 0;
}
static void walked(long top) {
    look('s', AT(AT_FDCWD, top), -1);
    ((Function)next("nftw"))(top, visit, 16, 0);
}
BOTH(ftw, walked(a)) BOTH(nftw, walked(a))
AFTER(fts_open, for (long *top = (long *)a; *top; top++) walked(*top))
AFTER(fts64_open, for (long *top = (long *)a; *top; top++) walked(*top))
#ifdef GLOB_ALTDIRFUNC
static void globbed(long pattern, int flags) {
    glob_t again = {.gl_opendir = (void *)opendir, .gl_readdir = (void *)readdir, .gl_closedir = (void *)closedir,
                    .gl_stat = (void *)stat, .gl_lstat = (void *)lstat};
    flags = (flags & ~(GLOB_APPEND | GLOB_DOOFFS)) | GLOB_ALTDIRFUNC;
    if (!(int)((Function)next("glob"))(pattern, flags, NULL, &again)) globfree(&again);
}
BOTH(glob, globbed(a, b))
#endif

/* ---- Variables, programs and their libraries ---- */

static char *find(char **environment, const char *name) {
    size_t length = strcspn(name, "=");
    for (; environment && *environment; environment++)
        if (!strncmp(*environment, name, length) && (*environment)[length] == '=') return *environment + length + 1;
    return NULL;
}

/* An allocator may ask for a variable while it starts, when dlsym cannot be called. */
char *getenv(const char *name) {
    int error = errno;
    say('v', AT_FDCWD, name);
    return errno = error, find(environ, name);
}
char *secure_getenv(const char *name) { return getauxval(AT_SECURE) ? NULL : getenv(name); }

#define PRELOAD_SIZE (2 * PATH_MAX + 16)

/* The environment for a new program. If its starter has cleared it, as `env -i` does, the watcher is put back. */
static char **starting(const char *program, int is_searched, char **given, char **room, char *preload) {
    const char *theirs = find(given, "LD_PRELOAD") ?: "", *log = find(given, VARIABLE);
    int count = 0;
    if (!*log_path) return given;
    is_searched = is_searched && !strchr(program, '/');
    if (!is_searched) {
        look('s', AT_FDCWD, program, -1);
        if (syscall(SYS_faccessat, AT_FDCWD, program, X_OK)) return given;
    }
    say(is_searched ? 'n' : 'x', AT_FDCWD, program);
    if (log && (strstr(theirs, library) || strcmp(log, log_path))) return given; /* a build in a build has its own */
    for (; given && *given; given++)
        if (!STARTS(*given, "LD_PRELOAD=") && !STARTS(*given, VARIABLE)) room[count++] = *given;
    snprintf(preload, PRELOAD_SIZE, "LD_PRELOAD=%s %s", theirs, strstr(theirs, library) ? "" : library);
    room[count++] = preload, room[count++] = setting, room[count] = NULL;
    return room;
}
static int length_of(char **list) {
    int count = 0;
    while (list && list[count]) count++;
    return count;
}
#define STARTER(name, program, is_searched, environment) \
    AROUND(name, char *room[length_of((char **)environment) + 3]; char preload[PRELOAD_SIZE]; \
           environment = (long)starting((char *)program, is_searched, (char **)environment, room, preload), )
STARTER(execve, a, 0, c) STARTER(execvpe, a, 1, c) STARTER(posix_spawn, b, 0, f) STARTER(posix_spawnp, b, 1, f)
int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
int execvp(const char *name, char *const argv[]) { return execvpe(name, argv, environ); }

/* The C library's own calls of execve are not seen, so those that it makes for these are made here. */
#define LISTED(name, starter, environment) \
    int name(const char *program, const char *first, ...) { \
        va_list rest; \
        int count = 1; \
        for (va_start(rest, first); va_arg(rest, char *);) count++; \
        va_end(rest); \
        char *argv[count + 1]; \
        va_start(rest, first); \
        for (int n = 0; n <= count; n++) argv[n] = n ? va_arg(rest, char *) : (char *)first; \
        char **given = environment; \
        va_end(rest); \
        return starter(program, argv, given); \
    }
LISTED(execl, execve, environ) LISTED(execlp, execvpe, environ) LISTED(execle, execve, va_arg(rest, char **))
#define SHELL(name) \
    AROUND(name, char **given = environ; char *room[length_of(given) + 3]; char preload[PRELOAD_SIZE]; \
           if (a && starting("/bin/sh", 0, given, room, preload) == room) environ = room, \
           if (environ == room) environ = given)
SHELL(system) SHELL(popen)

/* The libraries that a program loads while it runs are noted before they go. */
static int mapped(struct dl_phdr_info *each, size_t size, void *unused) {
    if (strchr(each->dlpi_name, '/')) look('m', AT_FDCWD, each->dlpi_name, -1);
    return 0;
}
AROUND(dlclose, dl_iterate_phdr(mapped, NULL), )
__attribute__((destructor)) static void end(void) { dl_iterate_phdr(mapped, NULL); }

/* A worker may be killed before that. dlopen searches by who calls it, so this must end in a jump, as -O2 makes it. */
#if defined(__x86_64__) || defined(__aarch64__)
void *dlopen(const char *path, int flags) {
    if (path && strchr(path, '/') && !strchr(path, '$')) look('m', AT_FDCWD, path, -1);
    return ((void *(*)(const char *, int))next("dlopen"))(path, flags);
}
#endif

/* AddressSanitizer stops a program in which another library comes before its own. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

__attribute__((constructor)) static void begin(void) {
    char program[PATH_MAX] = "/", shell[40] = "";
    const char *given = find(environ, VARIABLE), *cwd = given ? strstr(given, "/cwd/") : NULL;
    Dl_info own;
    int error = errno;
    real_execve = (Function)next("execve"), real_execvpe = (Function)next("execvpe"); /* after a vfork it is too late */
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    /* sccache's server outlives the step that starts it, and serves others. */
    int is_sccache = STARTS(strrchr(program, '/'), "/sccache");
    if (is_sccache && find(environ, "SCCACHE_START_SERVER")) unsetenv("LD_PRELOAD");
    if (given && !is_sccache && dladdr((void *)begin, &own)) {
        snprintf(library, sizeof library, "%s", own.dli_fname);
        snprintf(setting, sizeof setting, VARIABLE "%s", given);
        if (cwd && cwd - given < 32) /* the log is named as /proc/PID/cwd/... */
            syscall(SYS_readlinkat, AT_FDCWD, memcpy(shell, given, cwd + 4 - given), base, sizeof base - 1);
        is_ccache = STARTS(strrchr(program, '/'), "/ccache");
        say('b', AT_FDCWD, base);
        say('e', AT_FDCWD, find(environ, "PATH"));
        look('p', AT(AT_FDCWD, getauxval(AT_EXECFN)), -1); /* a script, or the program by the path that it was given */
        look('i', AT_FDCWD, program, -1);
        dl_iterate_phdr(mapped, NULL);
    }
    errno = error;
}
