/* Everything needed to compute references and judge outputs. */
#ifndef ULPIAN_ULPIAN_H
#define ULPIAN_ULPIAN_H

#include <ulpian/check.h>
#include <ulpian/fill.h>
#include <ulpian/interrupt.h>

#endif
