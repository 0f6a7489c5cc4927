/* Writes an answer as JSON, with no heap and no floating point. Every platform reads answers in
 * this form, so none has to know a task's members.
 */
#ifndef PVC_JSON_H
#define PVC_JSON_H

#include <stdint.h>

#include "pvc_image.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Set `text` and `capacity`, and the options that you want. Start the rest at 0. */
typedef struct pvc_json {
    char *text;
    uint32_t capacity;
    /* Called with a full buffer. Without it, `length` counts on past `capacity`. */
    void (*flush)(const char *text, uint32_t length);
    int32_t brief;    /* for a serial line: long lists are cut short */
    int32_t in_frame; /* places are in the frame's pixels, and not in those of the model's input */
    uint32_t length;
    int32_t after_value;
    const pvc_preprocessing *spec; /* the loop sets these two */
    const pvc_frame *frame;
} pvc_json;

/* A `key` is NULL inside a list. A `bracket` is one of { [ } ]. */
void pvc_json_open(pvc_json *json, const char *key, char bracket);
void pvc_json_close(pvc_json *json, char bracket);
void pvc_json_text(pvc_json *json, const char *key, const char *text);
void pvc_json_flag(pvc_json *json, const char *key, int32_t is_true);
void pvc_json_count(pvc_json *json, const char *key, uint32_t count);
/* An index below 0 is null. */
void pvc_json_index(pvc_json *json, const char *key, int32_t index);
/* The number `digits` / 10^`places`. */
void pvc_json_number(pvc_json *json, const char *key, int32_t digits, int32_t places);
/* A box in the input's pixels, as [x, y, width, height]. */
void pvc_json_box(pvc_json *json, const char *key, const pvc_box *box);
/* The same for a box that is in the frame's pixels already. */
void pvc_json_frame_box(pvc_json *json, const char *key, const pvc_box *box);
/* Where a box in the input's pixels lies for this reader. */
void pvc_json_place(const pvc_json *json, const pvc_box *box, pvc_box *place);

/* One thing to draw on a frame. Captions stack from the top or from the bottom. An area is a
 * part of a mask, and its `digits` are its class. */
enum { PVC_MARK_TOP, PVC_MARK_BOTTOM, PVC_MARK_OBJECT, PVC_MARK_TRACK, PVC_MARK_AREA };
typedef struct {
    int32_t kind;
    const char *text;   /* or NULL */
    const pvc_box *box; /* of an object, a track or an area */
    int32_t unsure;
    const char *unit; /* unless it is NULL, the text goes on with the number and this */
    int32_t digits, places;
} pvc_mark;
void pvc_json_mark(pvc_json *json, const pvc_mark *mark);
/* The same for a mark whose box is in the frame's pixels already. */
void pvc_json_frame_mark(pvc_json *json, const pvc_mark *mark);

#ifdef __cplusplus
}
#endif
#endif
