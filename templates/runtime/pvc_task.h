/* What the frame loop asks of a task, and what it tells it. */
#ifndef PVC_TASK_H
#define PVC_TASK_H

#include <stdint.h>

#include "pvc_image.h"
#include "pvc_json.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_UNKNOWN (-1)  /* in place of a label's index */
#define PVC_CERTAIN 10000 /* a probability of 1 */
#define PVC_CERTAIN_PLACES 4

typedef enum {
    PVC_OK,
    /* The frame shows nothing. It has no answer, and counts in the smoother as such. */
    PVC_DARK = PVC_FRAME_DARK,
    PVC_BRIGHT = PVC_FRAME_BRIGHT,
    PVC_BLANK = PVC_FRAME_BLANK,
    /* There is no frame, and the smoother forgets the earlier ones. */
    PVC_STARTING,
    PVC_NO_FRAME,
    PVC_PAUSED, /* `pvc hil` has the board */
    PVC_FAILED  /* too little memory, or a failed self-test: the model will not run */
} pvc_status;

/* An object in a frame. */
typedef struct {
    int32_t label;
    int32_t confidence; /* 0 to PVC_CERTAIN */
    int32_t x, y;       /* the centre of its box */
    pvc_box box;
} pvc_point;

/* What goes to a motor controller. */
typedef struct {
    int32_t command;    /* a letter */
    int32_t confidence; /* 0 to 100 */
    int32_t offset;     /* of the track: -100 is the picture's left edge, and 100 its right */
} pvc_steering;

/* One turn of the loop. */
typedef struct {
    uint32_t number; /* counts from 0 */
    int32_t status;
    const char *error; /* why there is no frame, or NULL */
    pvc_frame frame;   /* its `pixels` are NULL once it is given back */
    pvc_box track;     /* round a binarised line, in the input's pixels; all 0 without one */
    int32_t must_stop; /* by the stop rule, whatever the answer is */
    void *answer;      /* the task's own, which holds no pointers */
    int32_t is_smoothed;
    pvc_steering steering;
    uint32_t wait_us, preprocess_us, inference_us;
} pvc_step;

typedef struct pvc_app pvc_app;

/* A task's `pvc_KIND_task(pvc_task *)` fills one in. Only `decode` and `write` are required. */
typedef struct {
    /* From all the model's outputs to the step's answer. Without outputs, that is the empty one. */
    void (*decode)(const pvc_app *app, const void *const outputs[], pvc_step *step);
    /* Start the history afresh; and add an answer to it, and fill in that answer's smoothed part. */
    void (*forget)(const pvc_app *app, uint16_t *history);
    void (*smooth)(const pvc_app *app, uint16_t *history, void *answer);
    /* Change what would otherwise be a stop. The loop's stop rule comes after it. */
    void (*steer)(const pvc_app *app, const void *answer, pvc_steering *steering);
    /* The answer's members, into an open object; and its marks, into an open list. */
    void (*write)(const pvc_app *app, const pvc_step *step, pvc_json *json);
    void (*draw)(const pvc_app *app, const pvc_step *step, pvc_json *json);
    /* Before it is smoothed, even a frame that shows nothing is decoded, for people to look at. */
    int32_t decodes_any_frame;
} pvc_task;

/* The constants round one model. */
struct pvc_app {
    pvc_task task;
    const void *decoding;                   /* the task's own */
    const pvc_preprocessing *preprocessing; /* NULL for a model that takes no image */
    const char *commands;                   /* a letter for each label, or NULL */
    const char *label_text;                 /* the labels and "unknown", each ended by a 0 */
    const uint32_t *label_starts;
    int32_t labels, window;
};

/* A label's text, in UTF-8. PVC_UNKNOWN gives "unknown". */
static inline const char *pvc_label_text(const pvc_app *app, int32_t index) {
    return app->label_text + app->label_starts[index >= 0 && index < app->labels ? index : app->labels];
}

#ifdef __cplusplus
}
#endif
#endif
