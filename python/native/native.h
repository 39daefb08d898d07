/*
 * ulpian._native: the C API on Python's stable ABI. _native.pyi declares each function.
 *
 * A tensor crosses as the tuple that ulpian._tensors.View names, a set of tensors as a dict by role, and an
 * operation with its options as a "spec": the bytes of a ulpian_desc that has no tensors.
 */
#ifndef ULPIAN_PYTHON_NATIVE_H
#define ULPIAN_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ulpian/ulpian.h>

/* Sets the exception that suits `status`, unless it is ULPIAN_OK. Returns whether it is. */
bool ul_py_ok(ulpian_status status, const ulpian_error *error);

/*
 * These two go around a long call into the library, which then runs without the GIL and answers Ctrl-C. The
 * first returns NULL with an exception set. The second is as ul_py_ok, but keeps a signal handler's
 * exception.
 */
PyThreadState *ul_py_begin_work(void);
bool ul_py_end_work(PyThreadState *thread, ulpian_status status, const ulpian_error *error);

/* Sets an item and gives up the reference to `value`, which may be NULL after an exception. */
bool ul_py_put(PyObject *dict, const char *key, PyObject *value);

/* Converters for "O&", to a ulpian_device, a ulpian_tensor, a ulpian_desc and a set of roles. */
int ul_py_device(PyObject *object, void *out);
int ul_py_tensor(PyObject *view, void *out);
int ul_py_spec(PyObject *bytes, void *out);
int ul_py_roles(PyObject *names, void *out);

/* Adds a dict of views to `desc`. */
bool ul_py_tensors(PyObject *views, ulpian_desc *desc);
bool ul_py_problem(ulpian_desc *desc, PyObject *views, ulpian_problem *problem);
bool ul_py_role(PyObject *name, ulpian_role *role);

PyObject *ul_py_from_integers(const int64_t *values, int count);
/* (address, dtype, shape, strides) */
PyObject *ul_py_from_tensor(const ulpian_tensor *tensor);
/* (spec, {role: tensor}) */
PyObject *ul_py_from_desc(const ulpian_desc *desc);

extern PyMethodDef ul_py_problem_methods[], ul_py_memory_methods[], ul_py_judge_methods[],
    ul_py_case_methods[], ul_py_serve_methods[];

#endif
