// Prints what CPython's headers say about each field of the reader's layout.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#include "internal/pycore_interp.h"
#include "internal/pycore_runtime.h"
#if PY_MINOR_VERSION >= 14
#include "internal/pycore_interpframe_structs.h"
#elif PY_MINOR_VERSION >= 11
#include "internal/pycore_frame.h"
#endif

#define VALUE(name, value) printf(#name " %d\n", (int)(value))
#define FIELD(name, type, field) VALUE(name, offsetof(type, field))

int main(void) {
    VALUE(minor, PY_MINOR_VERSION);
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_interpreter, PyThreadState, interp);
    FIELD(thread_id, PyThreadState, thread_id);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(object_type, PyObject, ob_type);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(bytes_len, PyVarObject, ob_size);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(string_len, PyASCIIObject, length);
    FIELD(string_state, PyASCIIObject, state);
    VALUE(ascii_size, sizeof(PyASCIIObject));
    VALUE(compact_size, sizeof(PyCompactUnicodeObject));

    PyASCIIObject string = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    VALUE(string_kind_bit, state >> __builtin_ctz(state) == 0x19 ? __builtin_ctz(state) : -1);

#if PY_MINOR_VERSION < 11
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
    FIELD(code_name, PyCodeObject, co_name);
    VALUE(code_size, sizeof(PyCodeObject));
#else
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_size, PyCodeObject, co_code_adaptive);
#endif

#if PY_MINOR_VERSION == 9
    FIELD(code_line_table, PyCodeObject, co_lnotab);
#else
    FIELD(code_line_table, PyCodeObject, co_linetable);
#endif

#if PY_MINOR_VERSION == 10
    FIELD(thread_c_frame, PyThreadState, cframe);
    FIELD(c_frame_previous, CFrame, previous);
#elif PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    FIELD(thread_c_frame, PyThreadState, cframe);
    FIELD(c_frame_current, _PyCFrame, current_frame);
    FIELD(c_frame_previous, _PyCFrame, previous);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    FIELD(thread_frame, PyThreadState, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif

#if PY_MINOR_VERSION == 11
    FIELD(frame_entry, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION >= 12
    FIELD(frame_entry, _PyInterpreterFrame, owner);
    _Static_assert(FRAME_OWNED_BY_FRAME_OBJECT == 2, "a marker's owner is above it");
#endif

#ifdef Py_GIL_DISABLED
    VALUE(is_free_threaded, 1);
#if PY_MINOR_VERSION >= 14
    FIELD(frame_copy, _PyInterpreterFrame, tlbc_index);
    FIELD(code_copies, PyCodeObject, co_tlbc);
    _Static_assert(offsetof(_PyCodeArray, entries) == 8, "the copies follow their number");
#endif
#endif
}
