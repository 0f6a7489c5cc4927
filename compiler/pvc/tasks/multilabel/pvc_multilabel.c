#include "pvc_multilabel.h"

enum { BRIEF_CONFIDENCES = 16 };

void pvc_classify_label(const pvc_decoding *spec, const void *output, int32_t label,
                        pvc_class *result) {
    result->label = label;
    result->confidence = spec->kind == PVC_WORDS
                             ? (int32_t)(((const uint32_t *)output)[label] >> 16)
                             : spec->table[((const uint8_t *)output)[label] ^ spec->sign];
    result->vote = result->confidence >= spec->threshold ? label : PVC_UNKNOWN;
}

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    pvc_multilabel_answer *answers = step->answer;
    for (int32_t i = 0; i < app->labels; i++) {
        pvc_class found = {i, 0, PVC_UNKNOWN};
        if (outputs) pvc_classify_label(app->decoding, outputs[0], i, &found);
        answers[i].confidence = found.confidence;
        answers[i].present = found.vote != PVC_UNKNOWN;
        answers[i].smoothed = 0;
    }
}

/* Each label has a smoother of one class. */
static uint16_t *votes_of(const pvc_app *app, uint16_t *history, int32_t label) {
    return history + label * PVC_SMOOTHER_WORDS(1, app->window);
}

static void forget(const pvc_app *app, uint16_t *history) {
    for (int32_t i = 0; i < app->labels; i++) pvc_smoother_start(votes_of(app, history, i), 1, app->window);
}

static void smooth(const pvc_app *app, uint16_t *history, void *stored) {
    pvc_multilabel_answer *answers = stored;
    for (int32_t i = 0; i < app->labels; i++) {
        const int32_t vote = answers[i].present ? 0 : PVC_UNKNOWN;
        answers[i].smoothed = pvc_smoother_vote(votes_of(app, history, i), vote) == 0;
    }
}

static void write_list(const pvc_app *app, const pvc_step *step, pvc_json *json, int smoothed) {
    const pvc_multilabel_answer *answers = step->answer;
    pvc_json_open(json, smoothed ? "smoothed_labels" : "labels", '[');
    for (int32_t i = 0; i < app->labels; i++)
        if (smoothed ? answers[i].smoothed : answers[i].present) pvc_json_text(json, 0, pvc_label_text(app, i));
    pvc_json_close(json, ']');
}

static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_multilabel_answer *answers = step->answer;
    write_list(app, step, json, 0);
    if (step->is_smoothed) write_list(app, step, json, 1);
    pvc_json_open(json, "confidences", '{');
    for (int32_t i = 0; i < app->labels && !(json->brief && i == BRIEF_CONFIDENCES); i++)
        pvc_json_number(json, pvc_label_text(app, i), answers[i].confidence, PVC_CERTAIN_PLACES);
    pvc_json_close(json, '}');
}

static void draw(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_multilabel_answer *answers = step->answer;
    for (int32_t i = 0; i < app->labels; i++) {
        const pvc_mark mark = {PVC_MARK_TOP, pvc_label_text(app, i), 0, 0, 0, 0, 0};
        if (step->is_smoothed ? answers[i].smoothed : answers[i].present) pvc_json_mark(json, &mark);
    }
}

void pvc_multilabel_task(pvc_task *task) {
    task->decode = decode;
    task->forget = forget;
    task->smooth = smooth;
    task->write = write_members;
    task->draw = draw;
}
