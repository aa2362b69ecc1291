/* The twin of trees.py.
 *
 * A plan mirrors a nested value: a dict for a Dict, a list for a Tuple, and else a leaf.
 */

#include "row_loop.h"

/* Storing. Each function returns 1 if it stored the value, 0 if that is unusual, -1 on an error. */

/* The items of a leaf's tuple. MARK is None, or a byte that says whether the value was an int. */
enum { MEMORY, DTYPE, SCALAR_TYPE, TAKES_INT, MARK, LEAF_ITEMS };

static int
copy_array(const Py_buffer *to, PyObject *value, int is_scalar)
{
    Py_buffer from;
    if (PyObject_GetBuffer(value, &from, PyBUF_ND) < 0) { /* as when it is not contiguous */
        PyErr_Clear();
        return 0;
    }
    int fits = from.len == to->len && (is_scalar ? 0 : from.ndim) == to->ndim;
    for (int axis = 0; fits && axis < to->ndim; axis++)
        fits = from.shape[axis] == to->shape[axis];
    if (fits && to->len)
        memmove(to->buf, from.buf, (size_t)to->len);
    PyBuffer_Release(&from);
    return fits;
}

static int
store_leaf(PyObject *leaf, PyObject *value)
{
    if (!PyTuple_CheckExact(leaf) || PyTuple_GET_SIZE(leaf) != LEAF_ITEMS ||
        !PyMemoryView_Check(PyTuple_GET_ITEM(leaf, MEMORY))) {
        PyErr_SetString(PyExc_TypeError, "not the plan of a leaf");
        return -1;
    }
    const Py_buffer *to = PyMemoryView_GET_BUFFER(PyTuple_GET_ITEM(leaf, MEMORY));
    PyObject *kind = (PyObject *)Py_TYPE(value), *mark = PyTuple_GET_ITEM(leaf, MARK);
    int stored = 0;
    if (kind == known.ndarray) {
        PyObject *dtype = PyObject_GetAttr(value, known.names.dtype);
        if (!dtype)
            return -1;
        int same = PyObject_RichCompareBool(dtype, PyTuple_GET_ITEM(leaf, DTYPE), Py_EQ);
        Py_DECREF(dtype);
        stored = same > 0 ? copy_array(to, value, 0) : same;
    }
    else if (kind == PyTuple_GET_ITEM(leaf, SCALAR_TYPE)) {
        stored = copy_array(to, value, 1);
    }
    else if (PyTuple_GET_ITEM(leaf, TAKES_INT) == Py_True) {
        stored = to->len == sizeof(int64_t) && store_int(to->buf, value);
    }
    if (stored > 0 && PyMemoryView_Check(mark))
        *(char *)PyMemoryView_GET_BUFFER(mark)->buf = (char)PyLong_CheckExact(value);
    return stored;
}

static int
store_node(PyObject *plan, PyObject *value)
{
    int stored;
    if (PyDict_CheckExact(plan)) {
        PyObject *key, *child;
        Py_ssize_t place = 0;
        stored = PyDict_CheckExact(value) && PyDict_GET_SIZE(value) == PyDict_GET_SIZE(plan);
        while (stored > 0 && PyDict_Next(plan, &place, &key, &child)) {
            PyObject *item = Py_XNewRef(PyDict_GetItemWithError(value, key));
            stored = item ? store_node(child, item) : PyErr_Occurred() ? -1 : 0;
            Py_XDECREF(item);
        }
        return stored;
    }
    if (PyList_CheckExact(plan)) {
        stored = PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) == PyList_GET_SIZE(plan);
        for (Py_ssize_t index = 0; stored > 0 && index < PyTuple_GET_SIZE(value); index++)
            stored = store_node(PyList_GET_ITEM(plan, index), PyTuple_GET_ITEM(value, index));
        return stored;
    }
    return store_leaf(plan, value);
}

FUNCTION(store)
{
    if (!takes(3, count))
        return NULL;
    int stored = store_node(args[0], args[2]);
    if (stored < 0)
        return NULL;
    return stored ? Py_NewRef(Py_None) : PyObject_CallOneArg(args[1], args[2]);
}

/* Splitting a batch into rows. A leaf is a function that returns an item for each row. */

static PyObject *
split_node(PyObject *plan, Py_ssize_t num_rows)
{
    int is_dict = PyDict_CheckExact(plan);
    if (!is_dict && !PyList_CheckExact(plan))
        return PyObject_CallNoArgs(plan);
    Py_ssize_t size = PyObject_Size(plan), place = 0;
    PyObject *rows = PyList_New(num_rows), *column = NULL, *key = NULL, *child;
    if (!rows)
        return NULL;
    for (Py_ssize_t row = 0; row < num_rows; row++) {
        PyObject *value = is_dict ? PyDict_New() : PyTuple_New(size);
        if (!value)
            goto failed;
        PyList_SET_ITEM(rows, row, value);
    }
    for (Py_ssize_t index = 0; index < size; index++) {
        if (is_dict)
            PyDict_Next(plan, &place, &key, &child);
        else
            child = PyList_GET_ITEM(plan, index);
        if (!(column = split_node(child, num_rows)))
            goto failed;
        for (Py_ssize_t row = 0; row < num_rows; row++) {
            PyObject *value = PyList_GET_ITEM(rows, row), *item = PySequence_GetItem(column, row);
            if (!item)
                goto failed;
            if (!is_dict) {
                PyTuple_SET_ITEM(value, index, item);
                continue;
            }
            int status = PyDict_SetItem(value, key, item);
            Py_DECREF(item);
            if (status < 0)
                goto failed;
        }
        Py_CLEAR(column);
    }
    return rows;
failed:
    Py_XDECREF(column);
    Py_DECREF(rows);
    return NULL;
}

FUNCTION(split)
{
    if (!takes(2, count))
        return NULL;
    Py_ssize_t num_rows = PyLong_AsSsize_t(args[1]);
    return PyErr_Occurred() ? NULL : split_node(args[0], num_rows);
}

/* Assembling one value. A leaf is a function that returns its part. */

static PyObject *
assemble_node(PyObject *plan)
{
    PyObject *key, *child, *value;
    Py_ssize_t place = 0;
    if (PyDict_CheckExact(plan)) {
        for (value = PyDict_New(); value && PyDict_Next(plan, &place, &key, &child);) {
            PyObject *item = assemble_node(child);
            if (!item || PyDict_SetItem(value, key, item) < 0)
                Py_CLEAR(value);
            Py_XDECREF(item);
        }
        return value;
    }
    if (!PyList_CheckExact(plan))
        return PyObject_CallNoArgs(plan);
    Py_ssize_t size = PyList_GET_SIZE(plan);
    for (value = PyTuple_New(size); value && place < size; place++) {
        PyObject *item = assemble_node(PyList_GET_ITEM(plan, place));
        if (item)
            PyTuple_SET_ITEM(value, place, item);
        else
            Py_CLEAR(value);
    }
    return value;
}

FUNCTION(assemble)
{
    return takes(1, count) ? assemble_node(args[0]) : NULL;
}
