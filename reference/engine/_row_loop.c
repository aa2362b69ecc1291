/* The row loop of gym_runner.py, compiled. It is optional: see compiled.py.
 *
 * It holds no rule and words no error. It recognises the usual case, which needs neither, and
 * hands anything else to the Python that runs without it. It reads arrays by the buffer protocol,
 * so one build serves every NumPy.
 *
 * A plan mirrors a nested value: a dict for a Dict, a list for a Tuple, and else a leaf.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

static PyObject *zero, *ndarray, *numpy_false, *plain_rewards, *immutable;

static struct {
    PyObject *dtype, *step, *rows, *start, *envs, *cursor, *write, *pending, *keep_infos,
        *has_numeric_infos, *begin_episode, *conclude, *note, *info;
} names;

static int
takes(const char *function, Py_ssize_t count, Py_ssize_t wanted)
{
    if (count != wanted)
        PyErr_Format(PyExc_TypeError, "%s takes %zd arguments", function, wanted);
    return count == wanted;
}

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
    if (kind == ndarray) {
        PyObject *dtype = PyObject_GetAttr(value, names.dtype);
        if (!dtype)
            return -1;
        int same = PyObject_RichCompareBool(dtype, PyTuple_GET_ITEM(leaf, DTYPE), Py_EQ);
        Py_DECREF(dtype);
        stored = same > 0 ? copy_array(to, value, 0) : same;
    }
    else if (kind == PyTuple_GET_ITEM(leaf, SCALAR_TYPE)) {
        stored = copy_array(to, value, 1);
    }
    else if (PyLong_CheckExact(value) && PyTuple_GET_ITEM(leaf, TAKES_INT) == Py_True) {
        int overflow;
        int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
        stored = !overflow && to->len == sizeof number;
        if (stored)
            memcpy(to->buf, &number, sizeof number);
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

static PyObject *
store(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!takes("store", count, 3))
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

static PyObject *
split(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!takes("split", count, 2))
        return NULL;
    Py_ssize_t num_rows = PyLong_AsSsize_t(args[1]);
    return PyErr_Occurred() ? NULL : split_node(args[0], num_rows);
}

/* The loop. */

typedef struct {
    PyObject *runner, *autoreset, *actions, *infos, *final_infos; /* the arguments */
    PyObject *envs, *writers, *cursor, *pending, *keep_infos, *has_numeric_infos; /* owned */
} Step;

static int
is_false(PyObject *flag)
{
    return flag == Py_False || flag == numpy_false;
}

/* Whether a step's result is five values, with a plain reward and no ending. */
static int
goes_on(PyObject *result)
{
    return PyTuple_CheckExact(result) && PyTuple_GET_SIZE(result) == 5 &&
           is_false(PyTuple_GET_ITEM(result, 2)) && is_false(PyTuple_GET_ITEM(result, 3)) &&
           PySet_Contains(plain_rewards, (PyObject *)Py_TYPE(PyTuple_GET_ITEM(result, 1)));
}

/* Returns a tuple that begins with the observation and the reward, and ends with the info. */
static PyObject *
advance(const Step *step, PyObject *row, PyObject *env, Py_ssize_t index)
{
    int waiting = PySet_GET_SIZE(step->pending) ? PySet_Contains(step->pending, row) : 0;
    if (waiting)
        return waiting < 0 ? NULL
            : PyObject_CallMethodObjArgs(step->runner, names.begin_episode, row, env, NULL);
    PyObject *action = PySequence_GetItem(step->actions, index);
    if (!action)
        return NULL;
    PyObject *result = PyObject_CallMethodOneArg(env, names.step, action);
    Py_DECREF(action);
    if (!result)
        return NULL;
    int usual = goes_on(result);
    if (usual > 0)
        return result;
    PyObject *outcome = usual < 0 ? NULL : PyObject_CallMethodObjArgs(
        step->runner, names.conclude, row, env, result, step->autoreset, step->final_infos, NULL);
    Py_DECREF(result);
    return outcome;
}

static int
holds_only_immutables(PyObject *dict)
{
    PyObject *value;
    Py_ssize_t place = 0;
    int found = 1;
    while (found > 0 && PyDict_Next(dict, &place, NULL, &value))
        found = PySet_Contains(immutable, (PyObject *)Py_TYPE(value));
    return found;
}

static int
take_info(const Step *step, PyObject *row, PyObject *info)
{
    if (step->has_numeric_infos == Py_False) {
        int usual = PyDict_CheckExact(info), filled = PyObject_IsTrue(info);
        if (filled <= 0 || (usual && step->keep_infos == Py_False))
            return filled;
        if (usual && (usual = holds_only_immutables(info))) {
            PyObject *copy = usual < 0 ? NULL : PyDict_Copy(info);
            int status = copy ? PyDict_SetItem(step->infos, row, copy) : -1;
            Py_XDECREF(copy);
            return status;
        }
    }
    PyObject *nothing = PyObject_CallMethodObjArgs(
        step->runner, names.note, step->infos, names.info, row, info, NULL);
    Py_XDECREF(nothing);
    return nothing ? 0 : -1;
}

/* Returns the row's reward. */
static PyObject *
step_row(const Step *step, PyObject *row, Py_ssize_t index)
{
    PyObject *env = NULL, *outcome = NULL, *write = NULL, *nothing = NULL, *reward = NULL;
    if (PyObject_SetItem(step->cursor, zero, row) == 0 &&
        (env = PySequence_GetItem(step->envs, index)) &&
        (write = PySequence_GetItem(step->writers, index)) &&
        (outcome = advance(step, row, env, index)) &&
        (nothing = PyObject_CallOneArg(write, PyTuple_GET_ITEM(outcome, 0))) &&
        take_info(step, row, PyTuple_GET_ITEM(outcome, PyTuple_GET_SIZE(outcome) - 1)) >= 0)
        reward = Py_NewRef(PyTuple_GET_ITEM(outcome, 1));
    Py_XDECREF(nothing);
    Py_XDECREF(outcome);
    Py_XDECREF(write);
    Py_XDECREF(env);
    return reward;
}

static PyObject *
step_slice(const Step *step, Py_ssize_t first_row)
{
    Py_ssize_t num_rows = PySequence_Size(step->envs);
    PyObject *rewards = num_rows < 0 ? NULL : PyList_New(0);
    for (Py_ssize_t index = 0; rewards && index < num_rows; index++) {
        PyObject *row = PyLong_FromSsize_t(first_row + index);
        PyObject *reward = row ? step_row(step, row, index) : NULL;
        /* A row that is itself compiled would never let a signal's handler run. */
        if (!reward || PyList_Append(rewards, reward) < 0 || PyErr_CheckSignals() < 0)
            Py_CLEAR(rewards);
        Py_XDECREF(reward);
        Py_XDECREF(row);
    }
    return rewards;
}

static PyObject *
step_rows(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!takes("step_rows", count, 5))
        return NULL;
    PyObject *runner = args[0], *rows = NULL, *start = NULL, *rewards = NULL;
    Step step = {.runner = runner, .autoreset = args[1], .actions = args[2], .infos = args[3],
                 .final_infos = args[4]};
    if ((rows = PyObject_GetAttr(runner, names.rows)) &&
        (start = PyObject_GetAttr(rows, names.start)) &&
        (step.envs = PyObject_GetAttr(runner, names.envs)) &&
        (step.writers = PyObject_GetAttr(runner, names.write)) &&
        (step.cursor = PyObject_GetAttr(runner, names.cursor)) &&
        (step.pending = PyObject_GetAttr(runner, names.pending)) &&
        (step.keep_infos = PyObject_GetAttr(runner, names.keep_infos)) &&
        (step.has_numeric_infos = PyObject_GetAttr(runner, names.has_numeric_infos)) &&
        PySet_Size(step.pending) >= 0)
        rewards = step_slice(&step, PyLong_AsSsize_t(start));
    Py_XDECREF(step.has_numeric_infos);
    Py_XDECREF(step.keep_infos);
    Py_XDECREF(step.pending);
    Py_XDECREF(step.cursor);
    Py_XDECREF(step.writers);
    Py_XDECREF(step.envs);
    Py_XDECREF(start);
    Py_XDECREF(rows);
    return rewards;
}

/* The module. _row_loop.pyi describes its functions. */

static PyObject *
imported(const char *module_name, const char *name)
{
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return found;
}

#define FUNCTION(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}
#define PUBLIC(name) (names.name = PyUnicode_InternFromString(#name))
#define PRIVATE(name) (names.name = PyUnicode_InternFromString("_" #name))

static PyMethodDef functions[] = {FUNCTION(store), FUNCTION(split), FUNCTION(step_rows), {0}};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_row_loop", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC
PyInit__row_loop(void)
{
    int ready =
        (zero = PyLong_FromLong(0)) &&
        (ndarray = imported("numpy", "ndarray")) && (numpy_false = imported("numpy", "False_")) &&
        (plain_rewards = imported("vecspec.reference.engine.leaves", "PLAIN_REWARDS")) &&
        (immutable = imported("vecspec.reference.engine.infos", "IMMUTABLE")) &&
        PUBLIC(dtype) && PUBLIC(step) && PUBLIC(rows) && PUBLIC(start) && PUBLIC(envs) &&
        PUBLIC(cursor) && PUBLIC(info) && PRIVATE(write) && PRIVATE(pending) &&
        PRIVATE(keep_infos) && PRIVATE(has_numeric_infos) && PRIVATE(begin_episode) &&
        PRIVATE(conclude) && PRIVATE(note);
    return ready ? PyModule_Create(&definition) : NULL;
}
