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

/* BLAKE2b with 16 bytes of output, as RFC 7693 defines it. */
#define ROTATE(x, n) ((x) >> (n) | (x) << (64 - (n)))
#define HALF(a, b, c, d, word, p, q) \
    v[a] += v[b] + word, v[d] = ROTATE(v[d] ^ v[a], p), v[c] += v[d], v[b] = ROTATE(v[b] ^ v[c], q)
#define MIX(i, a, b, c, d) HALF(a, b, c, d, m[s >> (60 - 8 * i) & 15], 32, 24), HALF(a, b, c, d, m[s >> (56 - 8 * i) & 15], 16, 63)
static const uint64_t IV[] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
                              0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};
static const uint64_t SIGMA[] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8,
                                 0x905724afe1bc683d, 0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a,
                                 0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0};

static void compress(uint64_t *h, const uint64_t *m, uint64_t length, int is_last) {
    uint64_t v[] = {h[0],  h[1],  h[2],  h[3],  h[4],           h[5],  h[6],                     h[7],
                    IV[0], IV[1], IV[2], IV[3], IV[4] ^ length, IV[5], is_last ? ~IV[6] : IV[6], IV[7]};
    for (int round = 0; round < 12; round++) {
        uint64_t s = SIGMA[round % 10];
        MIX(0, 0, 4, 8, 12), MIX(1, 1, 5, 9, 13), MIX(2, 2, 6, 10, 14), MIX(3, 3, 7, 11, 15);
        MIX(4, 0, 5, 10, 15), MIX(5, 1, 6, 11, 12), MIX(6, 2, 7, 8, 13), MIX(7, 3, 4, 9, 14);
    }
#define FOLD(i) h[i] ^= v[i] ^ v[i + 8]
    FOLD(0), FOLD(1), FOLD(2), FOLD(3), FOLD(4), FOLD(5), FOLD(6), FOLD(7);
}

/* Binaries are left to the check, which hashes each once and not once for every step. */
static char *put_digest(char *end, int file, off_t size) {
    uint64_t h[8], words[1024];
    memcpy(h, IV, sizeof h);
    h[0] ^= 0x01010010;
    for (off_t at = 0; at < size || !at; at += 128) {
        if (at % sizeof words == 0) {
            long wanted = size - at < (long)sizeof words ? size - at : (long)sizeof words;
            memset(words, 0, sizeof words);
            if (syscall(SYS_pread64, file, words, wanted, at) != wanted) return end;
            if (!at && (STARTS((char *)words, "\177ELF") || STARTS((char *)words, "!<arch>"))) return end;
        }
        compress(h, words + at % sizeof words / 8, at + 128 < size ? at + 128 : size, at + 128 >= size);
    }
    return end + sprintf(end, "\t%016lx%016lx", __builtin_bswap64(h[0]), __builtin_bswap64(h[1]));
}

/* The place in `logged` of a line, without its digest. It holds `*hash` if the log has that line. */
static uint64_t *slot_of(const char *line, uint64_t *hash) {
    *hash = 5381;
    for (int tabs = 0; *line != '\n' && (tabs += *line == '\t') < 3; line++) *hash = (*hash ^ *line) * 0x100000001b3;
    uint64_t *slot = logged + (*hash >> 20) % (SLOTS - 8);
    for (int tries = 0; tries < 7 && *slot && *slot != *hash; tries++) slot++;
    return slot;
}

/* Learn what the step's other processes have logged. Each pass of a GPU compile reads much the same headers. */
static void catch_up(int log) {
    char text[4 * PATH_MAX], *line, *end;
    uint64_t hash;
    for (long size; (size = syscall(SYS_pread64, log, text, sizeof text, caught_up)) > 0; caught_up += line - text) {
        for (line = text; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
            uint64_t *slot = slot_of(line, &hash);
            *slot = hash;
        }
        if (line == text) break;
    }
}

static char *put_text(char *end, const char *text) {
    for (int n = 0; text[n] && n < PATH_MAX; n++) *end++ = text[n] == '\t' ? 1 : text[n] == '\n' ? 2 : text[n];
    return end;
}

/* `file`, unless it is -1, is open on the path, and is hashed. */
static void emit(char letter, int folder, const char *path, const char *value, int file, off_t size) {
    char line[3 * PATH_MAX + 64] = {0}, start[PATH_MAX], link[40], *end = line;
    int is_write = strchr("wag", letter) != NULL; /* the order of these counts, so none is left out */
    if (!*log_path || !path || !*path || STARTS(path, "/proc/") || STARTS(path, "/sys/") || STARTS(path, "/dev/")) return;
    if (is_ccache && !strchr("benxpm", letter) && !(is_write && *path != '/')) return; /* those are the cache's files */
    *end++ = letter, *end++ = '\t';
    if (*path != '/' && !strchr("vne", letter)) {
        sprintf(link, "/proc/self/fd/%d", folder);
        memset(start, 0, sizeof start);
        if (folder == AT_FDCWD) syscall(SYS_getcwd, start, sizeof start);
        else syscall(SYS_readlinkat, AT_FDCWD, link, start, sizeof start - 1);
        if (strcmp(start, base)) end = put_text(put_text(end, start), "/");
    }
    end = put_text(end, path);
    if (value) *end++ = '\t', end = put_text(end, value);
    *end = '\n';
    uint64_t hash, *slot = slot_of(line, &hash);
    if (*slot == hash && !is_write) return;
    /* It is opened anew each time, as a program may close or reuse any descriptor. */
    int log = syscall(SYS_openat, AT_FDCWD, log_path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (log < 0) return; /* the step has ended, and left this process behind */
    catch_up(log);
    if (*slot_of(line, &hash) != hash || is_write) {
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

/* Log what is at a path now. */
static void look(char letter, int folder, const char *path, int file) {
    struct stat s;
    char stamp[128];
    if (!*log_path || !path) return;
    if (file >= 0 ? syscall(SYS_fstat, file, &s) : syscall(SYS_newfstatat, folder, path, &s, 0)) return say('-', folder, path);
    if (!S_ISREG(s.st_mode) && letter != 'l') return say(S_ISDIR(s.st_mode) ? 'd' : 'o', folder, path);
    sprintf(stamp, "%lu %ld %ld %ld %u", (unsigned long)s.st_ino, (long)s.st_size, s.st_mtim.tv_sec * 1000000000 + s.st_mtim.tv_nsec,
            s.st_ctim.tv_sec * 1000000000 + s.st_ctim.tv_nsec, s.st_mode);
    emit(letter, folder, path, stamp, letter == 'f' ? file : -1, s.st_size);
}

static void opened(int folder, const char *path, int flags, int file) {
    int writes = (flags & O_ACCMODE) != O_RDONLY, reads = (flags & O_ACCMODE) != O_WRONLY && !(flags & (O_TRUNC | O_EXCL));
    if (file < 0 && errno == ENOENT) return say('-', folder, path);
    if (reads || file < 0) look('f', folder, path, file);
    if (file >= 0 && writes && (flags & O_TMPFILE) != O_TMPFILE) say(flags & O_APPEND ? 'a' : 'w', folder, path);
}

static void fopened(const char *path, const char *mode, FILE *file) {
    int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    opened(AT_FDCWD, path, access | (*mode == 'w' ? O_TRUNC : *mode == 'a' ? O_APPEND : 0), file ? fileno(file) : -1);
}

static void linked(int folder, const char *path, long found) {
    char target[PATH_MAX] = {0};
    if (found < 0 && errno == ENOENT) say('-', folder, path);
    if (found >= 0 && syscall(SYS_readlinkat, folder, path, target, sizeof target - 1) > 0) emit('k', folder, path, target, -1, 0);
}

static void resolved(const char *path, const char *real) {
    if (real && !strcmp(path, real)) return;
    look('s', AT_FDCWD, path, -1);
    if (real) emit('r', AT_FDCWD, path, real, -1, 0);
}

/* dlsym gives the oldest version of some functions, and none of those that glibc keeps only for old programs. */
static void *next(const char *name) {
    void *found = dlsym(RTLD_NEXT, name);
#ifdef __GLIBC__
    const char *versions[] = {"GLIBC_2.27", "GLIBC_2.17", "GLIBC_2.15", "GLIBC_2.4", "GLIBC_2.3.3", "GLIBC_2.3", "GLIBC_2.2.5"};
    void *newest = NULL;
    if (!found || strstr("realpath glob64 nftw64 posix_spawnp", name))
        for (int n = 0; n < 7 && !newest; n++) newest = dlvsym(RTLD_NEXT, name, versions[n]);
    if (newest) return dlerror(), newest;
#endif
    return found;
}

/* Each wrapped function takes at most six arguments, a to f, and all of them fit a register. r is its result. */
typedef long (*Function)(long, ...);
#define AROUND(name, before, ...) \
    static Function real_##name; \
    long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
    long wrap_##name(long a, long b, long c, long d, long e, long f) { \
        if (!real_##name && !(real_##name = (Function)next(#name))) return errno = ENOSYS, -1; \
        int error = errno; \
        before; \
        errno = error; \
        long r = real_##name(a, b, c, d, e, f); \
        error = errno; \
        __VA_ARGS__; \
        return errno = error, r; \
    }
#define AFTER(name, ...) AROUND(name, , __VA_ARGS__)
#define BOTH(name, ...) AFTER(name, __VA_ARGS__) AFTER(name##64, __VA_ARGS__)
#define A AT_FDCWD, (char *)a
#define B AT_FDCWD, (char *)b
#define AT(folder, path) (int)folder, (char *)path
#define STAT(...) ((int)r && errno == ENOENT ? say('-', __VA_ARGS__) : look('s', __VA_ARGS__, -1))
#define MOVED(from, to) if (!(int)r) say('g', from), say('w', to)

BOTH(open, opened(A, b, r)) AFTER(__open_2, opened(A, b, r)) AFTER(__open64_2, opened(A, b, r))
BOTH(openat, opened(AT(a, b), c, r)) AFTER(__openat_2, opened(AT(a, b), c, r)) AFTER(__openat64_2, opened(AT(a, b), c, r))
BOTH(fopen, fopened((char *)a, (char *)b, (FILE *)r)) BOTH(freopen, fopened((char *)a, (char *)b, (FILE *)r))
BOTH(stat, STAT(A)) BOTH(lstat, STAT(A)) BOTH(fstatat, STAT(AT(a, b))) AFTER(statx, STAT(AT(a, b)))
BOTH(__xstat, STAT(B)) BOTH(__lxstat, STAT(B)) BOTH(__fxstatat, STAT(AT(b, c)))
AFTER(access, STAT(A)) AFTER(eaccess, STAT(A)) AFTER(euidaccess, STAT(A)) AFTER(faccessat, STAT(AT(a, b))) AFTER(chdir, if ((int)r) STAT(A))
AFTER(opendir, look('l', A, -1)) AFTER(fdopendir, look('l', a, ".", -1)) BOTH(scandir, look('l', A, -1))
AFTER(readlink, linked(A, r)) AFTER(__readlink_chk, linked(A, r)) AFTER(readlinkat, linked(AT(a, b), r))
AFTER(realpath, resolved((char *)a, (char *)r)) AFTER(__realpath_chk, resolved((char *)a, (char *)r))
AFTER(canonicalize_file_name, resolved((char *)a, (char *)r))
BOTH(creat, say('w', A)) BOTH(mkstemp, say('w', A)) BOTH(mkstemps, say('w', A)) BOTH(mkostemp, say('w', A)) AFTER(mkdtemp, say('w', A))
AFTER(mkdir, if (!(int)r) say('w', A)) AFTER(mkdirat, if (!(int)r) say('w', AT(a, b)))
AFTER(rename, MOVED(A, B)) AFTER(renameat, MOVED(AT(a, b), AT(c, d))) AFTER(renameat2, MOVED(AT(a, b), AT(c, d)))
AFTER(unlink, say('g', A)) AFTER(remove, say('g', A)) AFTER(unlinkat, say('g', AT(a, b)))
AFTER(link, look('s', A, -1); say('w', B)) AFTER(linkat, look('s', AT(a, b), -1); say('w', AT(c, d)))
AFTER(symlink, say('w', B)) AFTER(symlinkat, say('w', AT(b, c)))

/* The C library walks folders by calls of its own, which no wrapper sees. So the walk is made once more, in view. */
static int visit(const char *path, const struct stat *s, int kind, struct FTW *_) {
    return look(kind == FTW_D ? 'l' : 's', AT_FDCWD, path, -1), 0;
}
static void walked(const char *top) { look('s', AT_FDCWD, top, -1), ((Function)next("nftw"))((long)top, visit, 16, 0); }
BOTH(ftw, walked((char *)a)) BOTH(nftw, walked((char *)a))
AFTER(fts_open, for (char **top = (char **)a; *top; top++) walked(*top))
AFTER(fts64_open, for (char **top = (char **)a; *top; top++) walked(*top))
#ifdef GLOB_ALTDIRFUNC
static void globbed(const char *pattern, int flags) {
    glob_t again = {.gl_opendir = (void *)opendir, .gl_readdir = (void *)readdir, .gl_closedir = (void *)closedir,
                    .gl_stat = (void *)stat, .gl_lstat = (void *)lstat};
    if (!((Function)next("glob"))((long)pattern, (flags & ~(GLOB_APPEND | GLOB_DOOFFS)) | GLOB_ALTDIRFUNC, NULL, &again)) globfree(&again);
}
BOTH(glob, globbed((char *)a, b))
#endif

static char *find(char **environment, const char *name, size_t length) {
    for (; environment && *environment; environment++)
        if (!strncmp(*environment, name, length) && (*environment)[length] == '=') return *environment + length + 1;
    return NULL;
}
#define FIND(environment, name) find(environment, name, strcspn(name, "="))

/* An allocator may ask for a variable while it starts, when dlsym cannot be called. */
char *getenv(const char *name) {
    int error = errno;
    say('v', AT_FDCWD, name);
    return errno = error, FIND(environ, name);
}
char *secure_getenv(const char *name) { return getauxval(AT_SECURE) ? NULL : getenv(name); }

/* The environment for a new program. If its starter has cleared it, as `env -i` does, the watcher is put back. */
static long starting(const char *program, int is_searched, char **given, char **room, char *preload) {
    const char *theirs = FIND(given, "LD_PRELOAD") ?: "";
    int count = 0;
    if (!*log_path) return (long)given;
    is_searched = is_searched && !strchr(program, '/');
    if (!is_searched) {
        look('s', AT_FDCWD, program, -1);
        if (syscall(SYS_faccessat, AT_FDCWD, program, X_OK)) return (long)given;
    }
    say(is_searched ? 'n' : 'x', AT_FDCWD, program);
    if (strstr(theirs, library) && FIND(given, VARIABLE)) return (long)given;
    for (; given && *given; given++)
        if (!STARTS(*given, "LD_PRELOAD=") && !STARTS(*given, VARIABLE)) room[count++] = *given;
    snprintf(preload, 2 * PATH_MAX + 16, "LD_PRELOAD=%s %s", theirs, library);
    room[count++] = preload, room[count++] = setting, room[count] = NULL;
    return (long)room;
}
static int length_of(char **list) {
    int count = 0;
    while (list && list[count]) count++;
    return count;
}
#define STARTER(name, program, is_searched, environment) \
    AROUND(name, char *room[length_of((char **)environment) + 3]; char preload[2 * PATH_MAX + 16]; \
           environment = starting((char *)program, is_searched, (char **)environment, room, preload), )
STARTER(execve, a, 0, c) STARTER(execvpe, a, 1, c) STARTER(posix_spawn, b, 0, f) STARTER(posix_spawnp, b, 1, f)
int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
int execvp(const char *name, char *const argv[]) { return execvpe(name, argv, environ); }

static int mapped(struct dl_phdr_info *each, size_t size, void *_) {
    if (strchr(each->dlpi_name, '/')) look('m', AT_FDCWD, each->dlpi_name, -1);
    return 0;
}
AROUND(dlclose, dl_iterate_phdr(mapped, NULL), )
__attribute__((destructor)) static void end(void) { dl_iterate_phdr(mapped, NULL); }

/* AddressSanitizer stops a program in which another library comes before its own. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

__attribute__((constructor)) static void begin(void) {
    char program[PATH_MAX] = "/", folder[64] = {0};
    const char *given = FIND(environ, VARIABLE), *cwd = given ? strstr(given, "/cwd/") : NULL;
    Dl_info own;
    int error = errno;
    real_execve = (Function)next("execve"), real_execvpe = (Function)next("execvpe"); /* after a vfork it is too late */
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    /* sccache's server outlives the step that starts it, and serves others. */
    int is_sccache = STARTS(strrchr(program, '/'), "/sccache");
    if (is_sccache && FIND(environ, "SCCACHE_START_SERVER")) unsetenv("LD_PRELOAD");
    if (given && !is_sccache && dladdr((void *)begin, &own)) {
        snprintf(library, sizeof library, "%s", own.dli_fname);
        snprintf(setting, sizeof setting, VARIABLE "%s", given);
        if (cwd && cwd - given < 32) syscall(SYS_readlinkat, AT_FDCWD, memcpy(folder, given, cwd + 4 - given), base, sizeof base - 1);
        is_ccache = STARTS(strrchr(program, '/'), "/ccache");
        say('b', AT_FDCWD, base);
        say('e', AT_FDCWD, FIND(environ, "PATH"));
        look('p', AT_FDCWD, (char *)getauxval(AT_EXECFN), -1); /* a script, or else the program by the path it was given */
        look('p', AT_FDCWD, program, -1);
        dl_iterate_phdr(mapped, NULL);
    }
    errno = error;
}
