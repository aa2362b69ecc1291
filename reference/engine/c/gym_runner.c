/* The twin of GymRunner._step_rows. */

#include "row_loop.h"

typedef struct {
    PyObject *runner, *autoreset, *actions, *infos, *final_infos; /* the arguments */
    PyObject *envs, *writers, *cursor, *pending, *keep_infos, *has_numeric_infos; /* owned */
} Step;

static int
is_false(PyObject *flag)
{
    return flag == Py_False || flag == known.numpy_false;
}

/* Whether a step's result is five values, with a plain reward and no ending. */
static int
goes_on(PyObject *result)
{
    return PyTuple_CheckExact(result) && PyTuple_GET_SIZE(result) == 5 &&
           is_false(PyTuple_GET_ITEM(result, 2)) && is_false(PyTuple_GET_ITEM(result, 3)) &&
           PySet_Contains(known.plain_rewards, (PyObject *)Py_TYPE(PyTuple_GET_ITEM(result, 1)));
}

/* Returns a tuple that begins with the observation and the reward, and ends with the info. */
static PyObject *
advance(const Step *step, PyObject *row, PyObject *env, Py_ssize_t index)
{
    int waiting = PySet_GET_SIZE(step->pending) ? PySet_Contains(step->pending, row) : 0;
    if (waiting)
        return waiting < 0 ? NULL
            : PyObject_CallMethodObjArgs(step->runner, known.names.begin_episode, row, env, NULL);
    PyObject *action = PySequence_GetItem(step->actions, index);
    if (!action)
        return NULL;
    PyObject *result = PyObject_CallMethodOneArg(env, known.names.step, action);
    Py_DECREF(action);
    if (!result)
        return NULL;
    int usual = goes_on(result);
    if (usual > 0)
        return result;
    PyObject *outcome = usual < 0 ? NULL
        : PyObject_CallMethodObjArgs(step->runner, known.names.conclude, row, env, result,
                                     step->autoreset, step->final_infos, NULL);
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
        found = PySet_Contains(known.immutable, (PyObject *)Py_TYPE(value));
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
        step->runner, known.names.note, step->infos, known.names.info, row, info, NULL);
    Py_XDECREF(nothing);
    return nothing ? 0 : -1;
}

/* Returns the row's reward. */
static PyObject *
step_row(const Step *step, PyObject *row, Py_ssize_t index)
{
    PyObject *env = NULL, *outcome = NULL, *write = NULL, *nothing = NULL, *reward = NULL;
    if (PyObject_SetItem(step->cursor, known.zero, row) == 0 &&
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

FUNCTION(step_rows)
{
    if (!takes(5, count))
        return NULL;
    PyObject *runner = args[0], *rows = NULL, *start = NULL, *rewards = NULL;
    Step step = {.runner = runner, .autoreset = args[1], .actions = args[2], .infos = args[3],
                 .final_infos = args[4]};
    if ((rows = PyObject_GetAttr(runner, known.names.rows)) &&
        (start = PyObject_GetAttr(rows, known.names.start)) &&
        (step.envs = PyObject_GetAttr(runner, known.names.envs)) &&
        (step.writers = PyObject_GetAttr(runner, known.names.write)) &&
        (step.cursor = PyObject_GetAttr(runner, known.names.cursor)) &&
        (step.pending = PyObject_GetAttr(runner, known.names.pending)) &&
        (step.keep_infos = PyObject_GetAttr(runner, known.names.keep_infos)) &&
        (step.has_numeric_infos = PyObject_GetAttr(runner, known.names.has_numeric_infos)) &&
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
