/* Guards the command against its surroundings: closed streams, signals, and files that shrink as it reads. */
#ifndef ULPIAN_TOOLS_PROCESS_H
#define ULPIAN_TOOLS_PROCESS_H

#include "cases/files/given.h"

/* Call it before anything is opened. */
void ul_guard_process(void);

/* A file that was cut within its last page raises no signal, and reads as zeros. Call this after reading. */
ulpian_status ul_require_whole_files(const ul_given *given, ulpian_error *error);

#endif
