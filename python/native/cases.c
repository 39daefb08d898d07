/* Lists of cases, and the tensors of one. */
#include "python/native/native.h"

#include <ulpian/case.h>

static PyObject *tags_of(const ulpian_case_list *list, size_t index) {
    uint64_t tags = ulpian_list_tags(list, index);
    PyObject *names = PyTuple_New(__builtin_popcountll(tags));
    for (int at = 0; names && tags; tags &= tags - 1) {
        PyObject *name = PyUnicode_InternFromString(ulpian_list_tag_name(list, __builtin_ctzll(tags)));
        if (!name || PyTuple_SetItem(names, at++, name) != 0) Py_CLEAR(names);
    }
    return names;
}

static PyObject *list_cases(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *kind, *source;
    if (!PyArg_ParseTuple(arguments, "sy", &kind, &source)) return NULL;
    ulpian_case_list *list = ulpian_list_new();
    if (!list) return PyErr_NoMemory();
    ulpian_error error;
    const ulpian_status status = strcmp(kind, "tier") == 0   ? ulpian_list_add_tier(list, source, &error)
                                 : strcmp(kind, "file") == 0 ? ulpian_list_add_file(list, source, &error)
                                                             : ulpian_list_add_line(list, source, &error);
    PyObject *lines = ul_py_ok(status, &error) ? PyDict_New() : NULL;
    for (size_t i = 0; lines && i < ulpian_list_count(list); i++)
        if (!ul_py_put(lines, ulpian_list_line(list, i), tags_of(list, i))) Py_CLEAR(lines);
    ulpian_list_free(list);
    return lines;
}

static PyObject *from_blocks(const ulpian_plan *plan) {
    PyObject *blocks = PyDict_New();
    for (uint32_t left = plan->problem.inputs | plan->problem.outputs; blocks && left; left &= left - 1) {
        const ulpian_role role = __builtin_ctz(left);
        const ulpian_block *block = &plan->blocks[role];
        PyObject *item = Py_BuildValue("NNs", PyLong_FromSize_t(block->bytes),
                                       PyLong_FromSize_t(block->origin), ulpian_role_name(block->owner));
        if (!ul_py_put(blocks, ulpian_role_name(role), item)) Py_CLEAR(blocks);
    }
    return blocks;
}

static PyObject *resolve(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *line;
    uint32_t omitted;
    ulpian_plan plan;
    ulpian_error error;
    if (!PyArg_ParseTuple(arguments, "sO&", &line, ul_py_roles, &omitted) ||
        !ul_py_ok(ulpian_plan_from_line(line, &plan, &error), &error))
        return NULL;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (omitted & ULPIAN_BIT(role)) plan.source.t[role].presence = ULPIAN_ABSENT;
    if (ulpian_case_resolve(&plan.source, &plan, &error) != ULPIAN_OK || !plan.problem.outputs) {
        PyErr_SetString(PyExc_NotImplementedError, "the case is about tensors that the kernel does not have");
        return NULL;
    }
    return Py_BuildValue("sNNNN", plan.line, ul_py_from_desc(&plan.problem.desc), from_blocks(&plan),
                         PyBool_FromLong(plan.integer_data), PyBool_FromLong(plan.random_data));
}

static PyObject *fill(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *line;
    unsigned long long run_seed;
    PyObject *views;
    ulpian_device device;
    ulpian_plan plan;
    ulpian_problem problem;
    ulpian_error error;
    if (!PyArg_ParseTuple(arguments, "sKO!O&", &line, &run_seed, &PyDict_Type, &views, ul_py_device,
                          &device) ||
        !ul_py_ok(ulpian_plan_from_line(line, &plan, &error), &error))
        return NULL;
    ulpian_desc desc = plan.problem.desc;
    if (!ul_py_problem(&desc, views, &problem)) return NULL;
    PyThreadState *thread = ul_py_begin_work();
    if (!thread) return NULL;
    const ulpian_status status =
        ulpian_plan_fill(&plan, &problem, ulpian_plan_seed(&plan, run_seed), &device, &error);
    return ul_py_end_work(thread, status, &error) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef ul_py_case_methods[] = {{"list_cases", list_cases, METH_VARARGS, NULL},
                                    {"resolve", resolve, METH_VARARGS, NULL},
                                    {"fill", fill, METH_VARARGS, NULL},
                                    {0}};
