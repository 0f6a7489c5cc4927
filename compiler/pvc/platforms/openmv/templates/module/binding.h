/* The model's functions for MicroPython, written against the table that it gives native modules.
 * The table is the same from MicroPython 1.23 to 1.28, and hides how objects are represented.
 */
#ifndef PVC_BINDING_H
#define PVC_BINDING_H

#include <stddef.h>
#include <stdint.h>

typedef void *pvc_object;
typedef pvc_object pvc_function(size_t count, const pvc_object *arguments);

extern const void *const *const pvc_micropython; /* mp_fun_table */

enum {
    PVC_NONE = 0,
    PVC_FROM_OBJECT = 3,
    PVC_TO_OBJECT = 4,
    PVC_STORE_GLOBAL = 13,
    PVC_SUBSCRIPT = 15,
    PVC_NEW_TUPLE = 19,
    PVC_CALL_FUNCTION = 27,
    PVC_RAISE_MESSAGE = 55,
    PVC_NEW_STR = 57,
    PVC_NEW_BYTES = 58,
    PVC_GET_BUFFER = 65,
    PVC_FUNCTION_TYPE = 81,
    PVC_EXCEPTION_TYPE = 82
};

#define PVC_CALL(slot, result, ...) ((result(*)(__VA_ARGS__))(uintptr_t)pvc_micropython[slot])

#endif
