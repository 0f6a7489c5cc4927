/* The frame loop of every platform: take a frame, preprocess, run, decode, smooth, steer, publish.
 *
 * It knows no task and no board, and has no state outside its `pvc_loop`:
 *
 *     static NAME_loop state;
 *     pvc_loop *loop = NAME_attach(&state, blocks);
 *     loop->hooks.take = ...; loop->hooks.run = ...; loop->hooks.publish = ...;
 *     pvc_loop_reset(loop);
 *     for (;;) pvc_loop_step(loop);
 */
#ifndef PVC_LOOP_H
#define PVC_LOOP_H

#include "pvc_task.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pvc_loop pvc_loop;

/* Only `run` is required. */
typedef struct {
    /* Set `step.frame`, and give PVC_OK; or give PVC_STARTING or PVC_NO_FRAME, and perhaps set
     * `step.error`. Without this hook, the caller sets `step.frame`, or writes the input itself. */
    int32_t (*take)(pvc_loop *loop);
    /* Give the frame back before the model runs. Without this hook, `publish` still has it. */
    void (*release)(pvc_loop *loop);
    /* Write the inputs that the frame does not fill. Give 0 if there is nothing to run on yet. */
    int32_t (*fill)(pvc_loop *loop);
    /* One inference, on however many cores. Give its microseconds, or -1 if it failed. */
    int32_t (*run)(pvc_loop *loop);
    /* A clock in microseconds, which may wrap. */
    uint32_t (*microseconds)(pvc_loop *loop);
    /* Hand `step` to the motors, the robot's code and the serial line. */
    void (*publish)(pvc_loop *loop);
} pvc_hooks;

struct pvc_loop {
    pvc_hooks hooks;
    void *context; /* the hooks' own */
    /* Run the model even on a frame that shows nothing, for code that reads the raw outputs. */
    int32_t runs_any_frame;
    pvc_step step;
    /* NAME_attach sets the rest. */
    pvc_app app;
    uint8_t *input; /* NULL without the input's block: `run` then reads `step.frame` by rows */
    const void *const *outputs;
    uint16_t *history;
};

/* Forget the earlier frames. Call it once before the first step. */
void pvc_loop_reset(pvc_loop *loop);

/* One turn. It gives 0, and publishes nothing, if `fill` had nothing to run on. */
int32_t pvc_loop_step(pvc_loop *loop);

/* The two halves of a turn: the frame's own answer; then smoothing, steering and publishing. */
int32_t pvc_loop_look(pvc_loop *loop);
void pvc_loop_conclude(pvc_loop *loop);

/* Publish a turn that has no frame, which stops the motors. `status` is PVC_STARTING or later. */
void pvc_loop_halt(pvc_loop *loop, int32_t status, const char *error);

/* The last turn as JSON: an object with its answer; an object with that, its status and its times;
 * and a list of what to draw on its frame. Each gives the text's length. */
uint32_t pvc_loop_write_answer(const pvc_loop *loop, pvc_json *json);
uint32_t pvc_loop_write_line(const pvc_loop *loop, pvc_json *json);
uint32_t pvc_loop_write_marks(const pvc_loop *loop, pvc_json *json);

#ifdef __cplusplus
}
#endif
#endif
