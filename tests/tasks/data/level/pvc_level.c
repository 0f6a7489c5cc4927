#include "pvc_level.h"

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    const pvc_level_decoding *spec = app->decoding;
    pvc_level_answer *answer = step->answer;
    answer->level = outputs ? ((const int8_t *)outputs[0])[spec->position] + 128 : 0;
    answer->mean = 0;
}

static void forget(const pvc_app *app, uint16_t *history) {
    (void)app;
    history[0] = 0;
}

static void smooth(const pvc_app *app, uint16_t *history, void *stored) {
    pvc_level_answer *answer = stored;
    (void)app;
    answer->mean = (answer->level + history[0]) / 2;
    history[0] = (uint16_t)answer->level;
}

static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_level_answer *answer = step->answer;
    (void)app;
    pvc_json_number(json, "level", answer->level, 0);
    if (step->is_smoothed) pvc_json_number(json, "mean", answer->mean, 0);
}

void pvc_level_task(pvc_task *task) {
    task->decode = decode;
    task->forget = forget;
    task->smooth = smooth;
    task->write = write_members;
}
