/* The module _row_loop, which _row_loop.pyi describes. It is optional: see compiled.py.
 *
 * It holds no rule and words no error. It recognises the usual case, which needs neither, and
 * hands anything else to the Python that runs without it. It reads arrays by the buffer protocol,
 * so one build serves every NumPy.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

/* What the module looks up once. The fields of `names` are interned attribute names. */
#define known row_loop_known
extern struct Known {
    PyObject *zero, *ndarray, *numpy_false, *plain_rewards, *immutable, *table_codes, *columns;
    struct {
        PyObject *dtype, *step, *rows, *start, *envs, *cursor, *write, *pending, *keep_infos,
            *has_numeric_infos, *begin_episode, *conclude, *note, *info;
    } names;
} known;

#define FUNCTION(name) \
    PyObject *row_loop_##name(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)

FUNCTION(step_rows);
FUNCTION(store);
FUNCTION(split);
FUNCTION(assemble);
FUNCTION(pack);
FUNCTION(merge);
FUNCTION(post);
FUNCTION(watch);

static inline int
takes(Py_ssize_t wanted, Py_ssize_t count)
{
    if (count != wanted)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", wanted, count);
    return count == wanted;
}

/* Returns whether `value` is a Python int that fits 64 bits, and if so writes it. */
static inline int
store_int(void *to, PyObject *value)
{
    int overflow = 1;
    int64_t number = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    if (!overflow)
        memcpy(to, &number, sizeof number);
    return !overflow;
}
