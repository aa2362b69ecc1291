/* The twin of mailbox.py's quick paths, which like it are for Linux only.
 *
 * A box is a tuple of memoryviews: its semaphore, its header and its body.
 */

#include "row_loop.h"

#ifdef __linux__
#include <sched.h>
#include <semaphore.h>
#include <time.h>

enum { SEMAPHORE, HEADER, BODY, BOX_ITEMS };
enum { NUMBER, SIZE };
#define SECONDS_BETWEEN_YIELDS 2e-6
#define PART(box, item) PyMemoryView_GET_BUFFER(PyTuple_GET_ITEM(box, item))

static int
is_box(PyObject *box)
{
    int sound = PyTuple_CheckExact(box) && PyTuple_GET_SIZE(box) == BOX_ITEMS;
    for (int item = 0; sound && item < BOX_ITEMS; item++)
        sound = PyMemoryView_Check(PyTuple_GET_ITEM(box, item));
    if (!sound)
        PyErr_SetString(PyExc_TypeError, "not a box");
    return sound;
}

FUNCTION(post)
{
    char *payload;
    Py_ssize_t size;
    if (!takes(2, count) || !is_box(args[0]) ||
        PyBytes_AsStringAndSize(args[1], &payload, &size) < 0)
        return NULL;
    if (size > PART(args[0], BODY)->len)
        Py_RETURN_FALSE;
    uint64_t *header = PART(args[0], HEADER)->buf;
    memcpy(PART(args[0], BODY)->buf, payload, (size_t)size);
    header[SIZE] = (uint64_t)size;
    __atomic_store_n(&header[NUMBER], header[NUMBER] + 1, __ATOMIC_RELEASE);
    sem_post(PART(args[0], SEMAPHORE)->buf);
    Py_RETURN_TRUE;
}

static double
now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

FUNCTION(watch)
{
    if (!takes(3, count) || !is_box(args[0]))
        return NULL;
    uint64_t expected = PyLong_AsUnsignedLongLong(args[1]), *header = PART(args[0], HEADER)->buf;
    double end = now() + PyFloat_AsDouble(args[2]);
    while (!PyErr_Occurred() && PyErr_CheckSignals() == 0) {
        Py_BEGIN_ALLOW_THREADS
        sched_yield();
        Py_END_ALLOW_THREADS
        double began = now();
        if (began >= end)
            Py_RETURN_FALSE;
        do {
            if (__atomic_load_n(&header[NUMBER], __ATOMIC_ACQUIRE) == expected &&
                sem_trywait(PART(args[0], SEMAPHORE)->buf) == 0)
                Py_RETURN_TRUE;
        } while (now() < began + SECONDS_BETWEEN_YIELDS);
    }
    return NULL;
}
#endif
