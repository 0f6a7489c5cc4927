#include "pvc_loop.h"

enum { STOP = 'S' };

static uint32_t now(pvc_loop *loop) {
    return loop->hooks.microseconds ? loop->hooks.microseconds(loop) : 0;
}

static void begin(pvc_step *step, int32_t status, const char *error) {
    step->status = status;
    step->error = error;
    step->track.x = step->track.y = step->track.width = step->track.height = 0;
    step->must_stop = 1;
    step->is_smoothed = step->steering.offset = 0;
    step->wait_us = step->preprocess_us = step->inference_us = 0;
}

static void see(pvc_loop *loop) {
    const pvc_preprocessing *spec = loop->app.preprocessing;
    pvc_step *step = &loop->step;
    const uint32_t asked = now(loop);
    if (loop->hooks.take) step->status = loop->hooks.take(loop);
    const uint32_t taken = now(loop);
    step->wait_us = taken - asked;
    if (step->status != PVC_OK) step->frame.pixels = 0;
    if (!spec || !step->frame.pixels) return;

    pvc_view view;
    if (loop->input)
        pvc_preprocess(spec, &step->frame, loop->input, &view);
    else
        pvc_judge(spec, &step->frame, &view);
    if (loop->hooks.release) {
        loop->hooks.release(loop);
        step->frame.pixels = 0;
    }
    step->preprocess_us = now(loop) - taken;
    step->status = view.quality;
    step->track.x = view.track.x, step->track.width = view.track.width;
    step->track.y = view.track.y, step->track.height = view.track.height;
    if (view.track.width)
        step->steering.offset = (2 * view.track.x + view.track.width - spec->width) * 100 / spec->width;
}

/* The stop rule: a frame that shows nothing, or no line, stops the motors at once. It does not
 * wait for the smoother. */
static int must_stop(const pvc_app *app, const pvc_step *step) {
    const int needs_track = app->preprocessing && app->preprocessing->binarize && step->frame.width;
    return step->status != PVC_OK || (needs_track && !step->track.width);
}

void pvc_loop_reset(pvc_loop *loop) {
    if (loop->app.task.forget) loop->app.task.forget(&loop->app, loop->history);
}

int32_t pvc_loop_look(pvc_loop *loop) {
    const pvc_task *task = &loop->app.task;
    pvc_step *step = &loop->step;
    begin(step, PVC_OK, 0);
    see(loop);
    int runs = step->status == PVC_OK || (step->status < PVC_STARTING && loop->runs_any_frame);
    if (runs && loop->hooks.fill && !loop->hooks.fill(loop)) return 0;
    const int32_t microseconds = runs ? loop->hooks.run(loop) : 0;
    if (microseconds < 0) step->status = PVC_FAILED, runs = 0;
    if (runs) step->inference_us = (uint32_t)microseconds;
    step->must_stop = must_stop(&loop->app, step);
    const int decodes = runs && (step->status == PVC_OK || task->decodes_any_frame);
    task->decode(&loop->app, decodes ? loop->outputs : 0, step);
    return 1;
}

void pvc_loop_conclude(pvc_loop *loop) {
    const pvc_app *app = &loop->app;
    pvc_step *step = &loop->step;
    if (step->status != PVC_OK) app->task.decode(app, 0, step);
    if (step->status >= PVC_STARTING) pvc_loop_reset(loop);
    else if (app->task.smooth) app->task.smooth(app, loop->history, step->answer);
    step->is_smoothed = 1;

    step->steering.command = STOP;
    step->steering.confidence = 0;
    if (app->task.steer) app->task.steer(app, step->answer, &step->steering);
    if (step->must_stop) step->steering.command = STOP;
    if (loop->hooks.publish) loop->hooks.publish(loop);
    step->number++;
}

int32_t pvc_loop_step(pvc_loop *loop) {
    if (!pvc_loop_look(loop)) return 0;
    pvc_loop_conclude(loop);
    return 1;
}

void pvc_loop_halt(pvc_loop *loop, int32_t status, const char *error) {
    begin(&loop->step, status, error);
    loop->step.frame.pixels = 0;
    pvc_loop_conclude(loop);
}

static void open_document(const pvc_loop *loop, pvc_json *json, char bracket) {
    json->spec = loop->app.preprocessing;
    json->frame = &loop->step.frame;
    pvc_json_open(json, 0, bracket);
}

uint32_t pvc_loop_write_answer(const pvc_loop *loop, pvc_json *json) {
    open_document(loop, json, '{');
    loop->app.task.write(&loop->app, &loop->step, json);
    pvc_json_close(json, '}');
    return json->length;
}

uint32_t pvc_loop_write_line(const pvc_loop *loop, pvc_json *json) {
    static const char statuses[][9] = {"ok",       "dark",     "bright", "blank",
                                       "starting", "no frame", "paused", "failed"};
    const pvc_step *step = &loop->step;
    open_document(loop, json, '{');
    pvc_json_count(json, "frame", step->number);
    pvc_json_text(json, "status", statuses[step->status]);
    loop->app.task.write(&loop->app, step, json);
    if (step->error) pvc_json_text(json, "error", step->error);
    if (step->track.width) pvc_json_box(json, "track", &step->track);
    if (step->status < PVC_STARTING && loop->hooks.take && loop->hooks.microseconds) {
        pvc_json_number(json, "wait_ms", (int32_t)(step->wait_us / 10), 2);
        pvc_json_number(json, "preprocess_ms", (int32_t)(step->preprocess_us / 10), 2);
    }
    if (step->status < PVC_STARTING)
        pvc_json_number(json, "inference_ms", (int32_t)(step->inference_us / 10), 2);
    pvc_json_close(json, '}');
    return json->length;
}

uint32_t pvc_loop_write_marks(const pvc_loop *loop, pvc_json *json) {
    const pvc_mark track = {PVC_MARK_TRACK, 0, &loop->step.track, 0, 0, 0, 0};
    open_document(loop, json, '[');
    if (loop->step.track.width) pvc_json_mark(json, &track);
    if (loop->app.task.draw) loop->app.task.draw(&loop->app, &loop->step, json);
    pvc_json_close(json, ']');
    return json->length;
}
