/* The ulpian command: picks a subcommand. */
#include "harness/report.h"
#include "harness/util.h"
#include "tools/commands.h"
#include "tools/process.h"

#include <errno.h>
#include <string.h>

static int help(int argc, char **argv);

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", ul_command_run, "run cases through a backend and judge them"},
    {"check", ul_command_check, "judge tensors in .safetensors, .npy or raw files"},
    {"ref", ul_command_ref, "write a case's inputs and reference outputs"},
    {"debug", ul_command_debug, "say where and why a case fails, and shrink it"},
    {"list", ul_command_list, "list the operations, or a tier's cases and coverage"},
    {"import", ul_command_import, "turn MIOpenDriver commands or an MIOpen log into cases"},
    {"backends", ul_command_backends, "list the backends, and how to get the missing ones"},
    {"merge", ul_command_merge, "join the reports of a run's shards"},
    {"selftest", ul_command_selftest, "hold the GPU reference against the CPU's"},
    {"bench", ul_command_bench, "time the fill, the reference and the check against a plain copy"},
    {"help", help, "show this list, or one command's options"},
};

static void print_usage(FILE *out) {
    fputs("Usage: ulpian COMMAND [OPTION]...\n"
          "Tells whether a normalisation or contraction kernel is right, and if not, why.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < UL_COUNT(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nTry: ulpian run --backend example\n\n"
          "Exit status: 0 something passed and nothing failed; 1 a failure; 2 bad usage or input;\n"
          "3 nothing could run, or nothing was decided.\n",
          out);
}

static int dispatch(int argc, char **argv) {
    for (size_t i = 0; i < UL_COUNT(commands); i++)
        if (strcmp(argv[0], commands[i].name) == 0) return commands[i].main(argc, argv);
    return ul_complain(UL_EXIT_USAGE, "unknown command '%s'; 'ulpian help' lists the commands", argv[0]);
}

static int help(int argc, char **argv) {
    if (argc > 1 && argv[1][0] != '-') return dispatch(2, (char *[]){argv[1], "--help", NULL});
    print_usage(stdout);
    return UL_EXIT_OK;
}

int main(int argc, char **argv) {
    ul_guard_process();
    if (argc < 2) {
        print_usage(stderr);
        return UL_EXIT_USAGE;
    }
    int status = UL_EXIT_OK;
    if (strcmp(argv[1], "--version") == 0)
        printf("ulpian %s\n", ulpian_version());
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        status = help(argc - 1, argv + 1);
    else
        status = dispatch(argc - 1, argv + 1);
    if (status == UL_EXIT_OK && (fflush(stdout) != 0 || ferror(stdout)))
        return ul_complain(UL_EXIT_USAGE, "cannot write to standard output: %s", strerror(errno));
    return status;
}
