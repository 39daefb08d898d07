/* The reference, the check and the diagnosis. Other Python threads run meanwhile. */
#include "python/native/native.h"

#include <ulpian/diagnose.h>

typedef struct {
    ulpian_desc desc;
    ulpian_problem problem;
    ulpian_contract contract;
    ulpian_options options;
    ulpian_error error;
} request;

static bool complete(request *r, PyObject *views, const char *contract) {
    if (!ul_py_problem(&r->desc, views, &r->problem)) return false;
    if (!contract || !*contract) return true;
    r->contract = ulpian_contract_default(&r->problem);
    r->options.contract = &r->contract;
    return ul_py_ok(ulpian_contract_apply(&r->contract, &r->problem, contract, &r->error), &r->error);
}

static PyObject *reference(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r;
    r.options = (ulpian_options){0};
    PyObject *views, *bounds;
    const char *contract;
    ulpian_desc arrays = {0};
    if (!PyArg_ParseTuple(arguments, "O&O!O&zO!", ul_py_spec, &r.desc, &PyDict_Type, &views, ul_py_device,
                          &r.options.device, &contract, &PyDict_Type, &bounds) ||
        !complete(&r, views, contract) || !ul_py_tensors(bounds, &arrays))
        return NULL;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        r.options.bounds[role] = arrays.t[role].data;
    PyThreadState *thread = ul_py_begin_work();
    if (!thread) return NULL;
    const ulpian_status status = ulpian_reference(&r.problem, &r.options, &r.error);
    return ul_py_end_work(thread, status, &r.error) ? Py_NewRef(Py_None) : NULL;
}

/* The fields of ulpian.Output, in order. */
static PyObject *from_output(const ulpian_output_result *out, int rank) {
    return Py_BuildValue("sLLLLdNdddddNN", ulpian_verdict_name(out->verdict), (long long)out->elements,
                         (long long)out->failed, (long long)out->unjudged, (long long)out->rounded,
                         out->ratio, ul_py_from_integers(out->index, rank), out->got, out->expected,
                         out->bound, out->bias, out->looseness, PyBool_FromLong(out->biased),
                         PyBool_FromLong(out->vacuous));
}

static PyObject *from_outputs(const ulpian_problem *problem, const ulpian_result *result) {
    PyObject *outputs = PyDict_New();
    for (uint32_t left = result->judged; outputs && left; left &= left - 1) {
        const ulpian_role role = __builtin_ctz(left);
        PyObject *output = from_output(&result->outputs[role], problem->desc.t[role].rank);
        if (!ul_py_put(outputs, ulpian_role_name(role), output)) Py_CLEAR(outputs);
    }
    return outputs;
}

static PyObject *diagnosis_text(const ulpian_diagnosis *diagnosis, unsigned show) {
    char *text = malloc(ULPIAN_DIAGNOSIS_TEXT);
    if (!text) return PyErr_NoMemory();
    ulpian_diagnosis_format(diagnosis, show, 2, text, ULPIAN_DIAGNOSIS_TEXT);
    PyObject *object = PyUnicode_FromFormat("%s", text);
    free(text);
    return object;
}

/* (causes, patterns, text, text with pictures) */
static PyObject *diagnose(request *r, const ulpian_result *result) {
    ulpian_diagnosis diagnosis;
    PyThreadState *thread = ul_py_begin_work();
    if (!thread) return NULL;
    const ulpian_status status = ulpian_diagnose(&r->problem, &r->options, result, &diagnosis, &r->error);
    if (!ul_py_end_work(thread, status, &r->error)) return NULL;
    PyObject *causes = PyTuple_New(diagnosis.cause_count);
    for (int i = 0; causes && i < diagnosis.cause_count; i++) {
        const ulpian_cause *cause = &diagnosis.causes[i];
        PyObject *item = Py_BuildValue("sss", cause->id, cause->summary, cause->evidence);
        if (!item || PyTuple_SetItem(causes, i, item) != 0) Py_CLEAR(causes);
    }
    PyObject *patterns = PyDict_New();
    for (int i = 0; patterns && i < diagnosis.mismatch_count; i++) {
        const ulpian_mismatch *mismatch = &diagnosis.mismatches[i];
        if (!ul_py_put(patterns, ulpian_role_name(mismatch->role), PyUnicode_FromString(mismatch->pattern)))
            Py_CLEAR(patterns);
    }
    const unsigned pictures = ULPIAN_SHOW_WORST | ULPIAN_SHOW_HISTOGRAM | ULPIAN_SHOW_HEAT_MAP;
    return Py_BuildValue("NNNN", causes, patterns, diagnosis_text(&diagnosis, ULPIAN_SHOW_WORST),
                         diagnosis_text(&diagnosis, pictures));
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r;
    r.options = (ulpian_options){0};
    PyObject *views;
    const char *contract, *rule;
    int integer_data, random_data, explain;
    if (!PyArg_ParseTuple(arguments, "O&O!O&zzppp", ul_py_spec, &r.desc, &PyDict_Type, &views, ul_py_device,
                          &r.options.device, &contract, &rule, &integer_data, &random_data, &explain) ||
        !complete(&r, views, contract) ||
        (rule && !ul_py_ok(ulpian_rule_parse(rule, &r.options.rule, &r.error), &r.error)))
        return NULL;
    r.options.integer_data = integer_data;
    r.options.random_data = random_data;
    ulpian_result result;
    PyThreadState *thread = ul_py_begin_work();
    if (!thread) return NULL;
    const ulpian_status status = ulpian_check(&r.problem, &r.options, &result, &r.error);
    if (!ul_py_end_work(thread, status, &r.error)) return NULL;
    PyObject *diagnosis =
        explain && result.verdict != ULPIAN_PASS ? diagnose(&r, &result) : Py_NewRef(Py_None);
    if (!diagnosis) return NULL;
    char in_force[ULPIAN_CONTRACT_TEXT];
    ulpian_contract_format(&result.contract, in_force);
    const bool judged = ulpian_require_judged(&result, &r.error) == ULPIAN_OK;
    return Py_BuildValue("sNsNNs", ulpian_verdict_name(result.verdict), PyBool_FromLong(result.vacuous),
                         in_force, from_outputs(&r.problem, &result), diagnosis,
                         judged ? "" : r.error.message);
}

PyMethodDef ul_py_judge_methods[] = {
    {"reference", reference, METH_VARARGS, NULL}, {"check", check, METH_VARARGS, NULL}, {0}};
