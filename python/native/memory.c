/* DLPack in both directions, and memory of our own. */
#include "python/native/native.h"

#include "python/native/dlpack.h"

static const struct {
    uint8_t code, bits;
} DL_TYPES[] = {[ULPIAN_F64] = {DL_FLOAT, 64},
                [ULPIAN_F32] = {DL_FLOAT, 32},
                [ULPIAN_F16] = {DL_FLOAT, 16},
                [ULPIAN_BF16] = {DL_BFLOAT, 16}};

static const dl_tensor *open_capsule(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, DL_VERSIONED)) return PyCapsule_GetPointer(capsule, DL_PLAIN);
    const dl_versioned *managed = PyCapsule_GetPointer(capsule, DL_VERSIONED);
    if (managed->major == 1) return &managed->tensor;
    PyErr_Format(PyExc_BufferError, "it has DLPack version %u, not 1", managed->major);
    return NULL;
}

/* The capsule is only borrowed: it keeps the tensor alive, and its own destructor releases it. */
static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_tensor *from = open_capsule(capsule);
    if (!from) return NULL;
    ulpian_dtype dtype = ULPIAN_BF16;
    while (dtype && (DL_TYPES[dtype].code != from->code || DL_TYPES[dtype].bits != from->bits))
        dtype--;
    if (!dtype || from->lanes != 1)
        return PyErr_Format(PyExc_BufferError, "its type must be float64, float32, float16 or bfloat16");
    if (from->rank < 0 || from->rank > ULPIAN_MAX_RANK)
        return PyErr_Format(PyExc_BufferError, "its rank is %d, and the most is %d", from->rank,
                            ULPIAN_MAX_RANK);
    char *data = from->data ? from->data + from->byte_offset : NULL;
    ulpian_tensor tensor = ulpian_tensor_packed(data, dtype, from->rank, from->shape, ULPIAN_ROW_MAJOR);
    for (int i = 0; from->strides && i < from->rank; i++)
        tensor.strides[i] = from->strides[i];
    return Py_BuildValue("N(ii)", ul_py_from_tensor(&tensor), from->device_type, from->device_id);
}

typedef struct {
    dl_plain plain;
    dl_versioned versioned;
    ulpian_tensor tensor;
    PyObject *view;
} loan;

/* A consumer may let go from any thread, and even after Python has ended. */
static void end_loan(loan *lent) {
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(lent->view);
        PyGILState_Release(state);
    }
    free(lent);
}

static void delete_plain(dl_plain *managed) {
    end_loan(managed->context);
}

static void delete_versioned(dl_versioned *managed) {
    end_loan(managed->context);
}

/* A consumer renames the capsule when it takes over the loan. */
static void drop_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, DL_PLAIN)) delete_plain(PyCapsule_GetPointer(capsule, DL_PLAIN));
    if (PyCapsule_IsValid(capsule, DL_VERSIONED))
        delete_versioned(PyCapsule_GetPointer(capsule, DL_VERSIONED));
}

static PyObject *to_dlpack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *view;
    ulpian_tensor tensor;
    dl_tensor to = {.lanes = 1};
    int versioned;
    ulpian_error error;
    if (!PyArg_ParseTuple(arguments, "O(ii)p", &view, &to.device_type, &to.device_id, &versioned) ||
        !ul_py_tensor(view, &tensor) ||
        !ul_py_ok(ulpian_tensor_validate(&tensor, "tensor", false, &error), &error))
        return NULL;
    loan *lent = malloc(sizeof *lent);
    if (!lent) return PyErr_NoMemory();
    to.data = tensor.data;
    to.rank = tensor.rank;
    to.code = DL_TYPES[tensor.dtype].code;
    to.bits = DL_TYPES[tensor.dtype].bits;
    to.shape = lent->tensor.dims;
    to.strides = lent->tensor.strides;
    *lent = (loan){{to, lent, delete_plain}, {1, 0, lent, delete_versioned, 0, to}, tensor, Py_NewRef(view)};
    PyObject *capsule = versioned ? PyCapsule_New(&lent->versioned, DL_VERSIONED, drop_capsule)
                                  : PyCapsule_New(&lent->plain, DL_PLAIN, drop_capsule);
    if (!capsule) end_loan(lent);
    return capsule;
}

typedef struct {
    ulpian_device device;
    void *memory;
} block;

static void free_block(block *owned) {
    ulpian_free(&owned->device, owned->memory);
    free(owned);
}

static void drop_block(PyObject *capsule) {
    free_block(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulpian_device device;
    Py_ssize_t bytes;
    void *memory;
    ulpian_error error;
    if (!PyArg_ParseTuple(arguments, "O&n", ul_py_device, &device, &bytes) ||
        !ul_py_ok(ulpian_alloc(&device, (size_t)bytes, &memory, &error), &error))
        return NULL;
    block *owned = malloc(sizeof *owned);
    if (!owned) {
        ulpian_free(&device, memory);
        return PyErr_NoMemory();
    }
    /* The caller's stream may be gone by the time that this is freed. */
    *owned = (block){{device.gpu, device.index, NULL}, memory};
    PyObject *owner = PyCapsule_New(owned, NULL, drop_block);
    if (!owner) free_block(owned);
    return owner ? Py_BuildValue("NN", PyLong_FromVoidPtr(memory), owner) : NULL;
}

static PyObject *poison(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulpian_device device;
    PyObject *address;
    Py_ssize_t bytes;
    ulpian_error error;
    if (!PyArg_ParseTuple(arguments, "O&O!n", ul_py_device, &device, &PyLong_Type, &address, &bytes) ||
        !ul_py_ok(ulpian_memset(&device, PyLong_AsVoidPtr(address), ULPIAN_POISON, (size_t)bytes, &error),
                  &error))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulpian_device device;
    ulpian_tensor to, from;
    ulpian_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", ul_py_device, &device, ul_py_tensor, &to, ul_py_tensor, &from))
        return NULL;
    PyThreadState *thread = ul_py_begin_work();
    if (!thread) return NULL;
    const ulpian_status status = ulpian_convert(&device, &to, &from, &error);
    return ul_py_end_work(thread, status, &error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *place) {
    ulpian_device device;
    ulpian_error error;
    if (!ul_py_device(place, &device)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const ulpian_status status = ulpian_synchronize(&device, &error);
    PyEval_RestoreThread(thread);
    return ul_py_ok(status, &error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *runtime(PyObject *Py_UNUSED(module), PyObject *place) {
    ulpian_device device;
    ulpian_device_info info;
    ulpian_error error;
    if (!ul_py_device(place, &device) || !ul_py_ok(ulpian_device_query(&device, &info, &error), &error))
        return NULL;
    return PyUnicode_FromString(info.runtime);
}

PyMethodDef ul_py_memory_methods[] = {
    {"from_dlpack", from_dlpack, METH_O, NULL}, {"to_dlpack", to_dlpack, METH_VARARGS, NULL},
    {"allocate", allocate, METH_VARARGS, NULL}, {"poison", poison, METH_VARARGS, NULL},
    {"convert", convert, METH_VARARGS, NULL},   {"synchronize", synchronize, METH_O, NULL},
    {"runtime", runtime, METH_O, NULL},         {0}};
