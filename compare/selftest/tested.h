#ifndef ULPIAN_COMPARE_SELFTEST_TESTED_H
#define ULPIAN_COMPARE_SELFTEST_TESTED_H

#include "core/engine.h"

/*
 * The GPU engine, behind its self-test: no call succeeds until the kernels that it used have agreed with the
 * CPU on that device. ULPIAN_NO_DEVICE says why there is no engine.
 */
ulpian_status ul_load_tested_engine(const ul_engine **engine, ulpian_error *error);

#endif
