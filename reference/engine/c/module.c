/* Sets the module up. */

#include "row_loop.h"

#define INTERFACE 1 /* as in compiled.py */

struct Known known;

static PyObject *
imported(const char *module_name, const char *name)
{
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return found;
}

#define ENTRY(name) {#name, (PyCFunction)(void (*)(void))row_loop_##name, METH_FASTCALL, NULL}
#define PUBLIC(name) (known.names.name = PyUnicode_InternFromString(#name))
#define PRIVATE(name) (known.names.name = PyUnicode_InternFromString("_" #name))
#define ENGINE "vecspec.reference.engine."

static PyMethodDef functions[] = {
    ENTRY(step_rows), ENTRY(store), ENTRY(split), ENTRY(assemble), ENTRY(pack), ENTRY(merge),
#ifdef __linux__
    ENTRY(post), ENTRY(watch),
#endif
    {0}};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_row_loop", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC
PyInit__row_loop(void)
{
    int ready = (known.zero = PyLong_FromLong(0)) &&
                (known.ndarray = imported("numpy", "ndarray")) &&
                (known.numpy_false = imported("numpy", "False_")) &&
                (known.plain_rewards = imported(ENGINE "leaves", "PLAIN_REWARDS")) &&
                (known.immutable = imported(ENGINE "infos", "IMMUTABLE")) &&
                (known.table_codes = imported(ENGINE "infos", "table_codes")) &&
                (known.columns = imported(ENGINE "infos", "table_columns")) &&
                PUBLIC(dtype) && PUBLIC(step) && PUBLIC(rows) && PUBLIC(start) && PUBLIC(envs) &&
                PUBLIC(cursor) && PUBLIC(info) && PRIVATE(write) && PRIVATE(pending) &&
                PRIVATE(keep_infos) && PRIVATE(has_numeric_infos) && PRIVATE(begin_episode) &&
                PRIVATE(conclude) && PRIVATE(note);
    PyObject *module = ready ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddIntMacro(module, INTERFACE) < 0)
        Py_CLEAR(module);
    return module;
}
