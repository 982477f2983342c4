// Lets an emulated test start other AArch64 programs, itself among them, on a machine that has no binfmt handler
// for them: each is given to the runner instead. These are the two functions by which Rust starts a process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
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

// What the runner is started with, in arrays that have room for it.
static void for_runner(char **words, char **variables, char *preload, const char *program, char *const *arguments,
                       char *const *environment) {
    words[0] = RUNNER;
    words[1] = (char *)program;
    memcpy(words + 2, arguments + 1, count(arguments) * sizeof *words);
    // A library to preload is meant for the emulated program, and not for the emulator.
    for (; (*variables = *environment); variables++, environment++) {
        if (strncmp(*variables, "LD_PRELOAD=", strlen("LD_PRELOAD="))) continue;
        snprintf(preload, PATH_MAX, "GUEST_%s", *variables);
        *variables = preload;
    }
}

int posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment) {
    typeof(posix_spawnp) *spawn = dlsym(RTLD_NEXT, "posix_spawnp");
    if (!is_emulated(program)) return spawn(child, program, actions, attributes, arguments, environment);
    char *words[count(arguments) + 2], *variables[count(environment) + 1], preload[PATH_MAX];
    for_runner(words, variables, preload, program, arguments, environment);
    return spawn(child, RUNNER, actions, attributes, words, variables);
}

int execvp(const char *program, char *const *arguments) {
    if (!is_emulated(program)) return execvpe(program, arguments, environ);
    char *words[count(arguments) + 2], *variables[count(environ) + 1], preload[PATH_MAX];
    for_runner(words, variables, preload, program, arguments, environ);
    return execve(RUNNER, words, variables);
}
