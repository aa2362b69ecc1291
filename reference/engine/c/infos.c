/* The twin of infos.py, for tables: rows that all have the same real numbers. */

#include "row_loop.h"

enum { ROWS, KEYS, CODES, RECORDS, TABLE_ITEMS };
enum { KEY, MASK_KEY, NEW_VALUES, NEW_MASK };
#define WIDEST 8

/* Writes a number in its own dtype. Returns its size, or 0 if it is unusual. */
static Py_ssize_t
pack_number(char *to, PyObject *value)
{
    if (PyBool_Check(value)) {
        *to = value == Py_True;
        return 1;
    }
    if (PyLong_CheckExact(value)) /* where a long is narrower, so may NumPy's integer be */
        return sizeof(long) == WIDEST && store_int(to, value) ? WIDEST : 0;
    if (PyFloat_Check(value)) {
        double number = PyFloat_AS_DOUBLE(value);
        memcpy(to, &number, sizeof number);
        return sizeof number;
    }
    Py_buffer from;
    if (PyObject_GetBuffer(value, &from, PyBUF_ND) < 0) {
        PyErr_Clear();
        return 0;
    }
    Py_ssize_t size = from.len <= WIDEST ? from.len : 0;
    memcpy(to, from.buf, (size_t)size);
    PyBuffer_Release(&from);
    return size;
}

/* Returns the end of the record, or NULL if the info has other keys or types than those given. */
static char *
pack_record(char *to, PyObject *info, PyObject *keys, PyObject *kinds)
{
    PyObject *key, *value;
    Py_ssize_t place = 0, size;
    if (!PyDict_CheckExact(info) || PyDict_GET_SIZE(info) != PyTuple_GET_SIZE(keys))
        return NULL;
    for (Py_ssize_t index = 0; PyDict_Next(info, &place, &key, &value); index++, to += size) {
        PyObject *wanted = PyTuple_GET_ITEM(keys, index);
        if ((key != wanted && (!PyUnicode_CheckExact(key) || PyUnicode_Compare(key, wanted))) ||
            (PyObject *)Py_TYPE(value) != PyTuple_GET_ITEM(kinds, index) ||
            !(size = pack_number(to, value)))
            return NULL;
    }
    return to;
}

/* Returns the table, or None if the infos make none. */
static PyObject *
pack_table(PyObject *infos, PyObject *keys, PyObject *kinds)
{
    PyObject *codes = PyObject_CallFunctionObjArgs(known.table_codes, keys, kinds, NULL);
    if (!codes || codes == Py_None)
        return codes;
    PyObject *info, *rows = NULL, *records = NULL, *table = NULL;
    Py_ssize_t place = 0;
    char *start = PyMem_Malloc((size_t)(PyDict_GET_SIZE(infos) * PyTuple_GET_SIZE(keys)) * WIDEST);
    char *end = start;
    while (end && PyDict_Next(infos, &place, NULL, &info))
        end = pack_record(end, info, keys, kinds);
    if (!end)
        table = Py_NewRef(Py_None);
    else if ((rows = PyDict_Keys(infos)) &&
             (records = PyBytes_FromStringAndSize(start, end - start)))
        table = PyTuple_Pack(TABLE_ITEMS, rows, keys, codes, records);
    PyMem_Free(start);
    Py_XDECREF(records);
    Py_XDECREF(rows);
    Py_DECREF(codes);
    return table;
}

FUNCTION(pack)
{
    if (!takes(2, count))
        return NULL;
    PyObject *otherwise = args[0], *infos = args[1], *first, *key, *value, *table = NULL;
    Py_ssize_t place = 0;
    if (!PyDict_CheckExact(infos) || !PyDict_Next(infos, &place, NULL, &first) ||
        !PyDict_CheckExact(first) || !PyDict_GET_SIZE(first))
        return PyObject_CallOneArg(otherwise, infos);
    PyObject *keys = PyTuple_New(PyDict_GET_SIZE(first));
    PyObject *kinds = PyTuple_New(PyDict_GET_SIZE(first));
    if (keys && kinds) {
        for (Py_ssize_t index = place = 0; PyDict_Next(first, &place, &key, &value); index++) {
            PyTuple_SET_ITEM(keys, index, Py_NewRef(key));
            PyTuple_SET_ITEM(kinds, index, Py_NewRef((PyObject *)Py_TYPE(value)));
        }
        table = pack_table(infos, keys, kinds);
    }
    Py_XDECREF(kinds);
    Py_XDECREF(keys);
    if (table == Py_None)
        Py_SETREF(table, PyObject_CallOneArg(otherwise, infos));
    return table;
}

#define PART(parts, index, item) PyTuple_GET_ITEM(PyList_GET_ITEM(parts, index), item)

/* Whether the parts are tables of one kind, with so many rows in all. -1 on an error. */
static int
make_one_table(PyObject *parts, Py_ssize_t num_rows)
{
    int alike = PyList_CheckExact(parts) && num_rows > 0;
    for (Py_ssize_t index = 0; alike > 0 && index < PyList_GET_SIZE(parts); index++) {
        PyObject *part = PyList_GET_ITEM(parts, index);
        if (!PyTuple_CheckExact(part) || PyTuple_GET_SIZE(part) != TABLE_ITEMS ||
            !PyList_CheckExact(PART(parts, index, ROWS)) ||
            !PyBytes_CheckExact(PART(parts, index, RECORDS)))
            return 0;
        num_rows -= PyList_GET_SIZE(PART(parts, index, ROWS));
        for (int item = KEYS; alike > 0 && item <= CODES; item++)
            alike = PyObject_RichCompareBool(PART(parts, index, item), PART(parts, 0, item), Py_EQ);
    }
    return alike > 0 ? !num_rows : alike;
}

/* Fills `values` from the field at `offset` of every record. Returns the next field's, or -1. */
static Py_ssize_t
fill_column(PyObject *values, PyObject *parts, Py_ssize_t offset)
{
    Py_buffer column;
    if (PyObject_GetBuffer(values, &column, PyBUF_CONTIG) < 0)
        return -1;
    char *to = column.buf;
    Py_ssize_t size = column.itemsize;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(parts); index++) {
        PyObject *records = PART(parts, index, RECORDS);
        Py_ssize_t rows = PyList_GET_SIZE(PART(parts, index, ROWS));
        Py_ssize_t stride = rows ? PyBytes_GET_SIZE(records) / rows : 0;
        for (Py_ssize_t row = 0; row < rows && offset + size <= stride; row++, to += size)
            memcpy(to, PyBytes_AS_STRING(records) + row * stride + offset, (size_t)size);
    }
    PyBuffer_Release(&column);
    return offset + size;
}

FUNCTION(merge)
{
    if (!takes(3, count))
        return NULL;
    PyObject *otherwise = args[0], *parts = args[1];
    Py_ssize_t num_rows = PyLong_AsSsize_t(args[2]), offset = 0;
    int usual = PyErr_Occurred() ? -1 : make_one_table(parts, num_rows);
    if (usual <= 0)
        return usual ? NULL : PyObject_Vectorcall(otherwise, args + 1, 2, NULL);
    PyObject *columns = PyObject_CallFunctionObjArgs(
        known.columns, PART(parts, 0, KEYS), PART(parts, 0, CODES), args[2], NULL);
    PyObject *merged = columns ? PyDict_New() : NULL;
    for (Py_ssize_t index = 0; merged && index < PyList_GET_SIZE(columns); index++) {
        PyObject *values = PyObject_CallNoArgs(PART(columns, index, NEW_VALUES));
        PyObject *mask = values ? PyObject_CallNoArgs(PART(columns, index, NEW_MASK)) : NULL;
        if (!mask || (offset = fill_column(values, parts, offset)) < 0 ||
            PyDict_SetItem(merged, PART(columns, index, KEY), values) < 0 ||
            PyDict_SetItem(merged, PART(columns, index, MASK_KEY), mask) < 0)
            Py_CLEAR(merged);
        Py_XDECREF(mask);
        Py_XDECREF(values);
    }
    Py_XDECREF(columns);
    return merged;
}
