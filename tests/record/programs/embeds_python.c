// Embeds CPython twice over, and gives it a function of its own.
#include <Python.h>

#include "burn.h"

NAMED static PyObject *host_function(PyObject *self, PyObject *arguments) {
    burn(50);
    Py_RETURN_NONE;
}

static void run(const char *source) {
    static PyMethodDef method = {"host", host_function, METH_NOARGS, NULL};
    PyObject_SetAttrString(PyImport_AddModule("__main__"), "host", PyCFunction_New(&method, NULL));
    CHECK(PyRun_SimpleString(source) == 0);
}

int main(void) {
    Py_Initialize();
    run("def first(): host()\nfirst()");
    PyThreadState *outer = PyThreadState_Get(), *inner = Py_NewInterpreter();
    run("def inner(): host()\ninner()");
    Py_EndInterpreter(inner);
    PyThreadState_Swap(outer);
    Py_Finalize();

    Py_Initialize();
    run("def again(): host()\nagain()");
    return Py_FinalizeEx();
}
