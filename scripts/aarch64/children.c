// Lets an emulated test start other AArch64 programs, itself among them, on a machine that has no binfmt handler
// for them: each is given to the runner instead. These are the two functions by which Rust starts a process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The host's programs, such as the compilers, could not load this library.
__attribute__((constructor)) static void stay_in_this_process(void) { unsetenv("LD_PRELOAD"); }

static int is_emulated(const char *program) {
    Elf64_Ehdr header = {0};
    int file = strchr(program, '/') ? open(program, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return 0;
    ssize_t count = read(file, &header, sizeof header);
    close(file);
    return count == sizeof header && !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == EM_AARCH64;
}

static size_t count(char *const *arguments) {
    size_t length = 0;
    while (arguments[length]) length++;
    return length;
}

// `words` has room for the arguments, the runner and the final null.
static char *const *for_runner(char **words, const char *program, char *const *arguments) {
    words[0] = RUNNER;
    words[1] = (char *)program;
    memcpy(words + 2, arguments + 1, count(arguments) * sizeof *words);
    return words;
}

int posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment) {
    typeof(posix_spawnp) *spawn = dlsym(RTLD_NEXT, "posix_spawnp");
    char *words[count(arguments) + 2];
    if (!is_emulated(program)) return spawn(child, program, actions, attributes, arguments, environment);
    return spawn(child, RUNNER, actions, attributes, for_runner(words, program, arguments), environment);
}

int execvp(const char *program, char *const *arguments) {
    char *words[count(arguments) + 2];
    if (!is_emulated(program)) return execvpe(program, arguments, environ);
    return execve(RUNNER, for_runner(words, program, arguments), environ);
}
