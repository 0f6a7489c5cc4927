#include "pvc_classify.h"

static void best_of_bytes(const pvc_decoding *spec, const uint8_t *bytes, pvc_class *result) {
    int32_t label = 0, best = bytes[0] ^ spec->sign, confidence;
    if (spec->kind == PVC_BINARY) {
        label = spec->table[best] > PVC_CERTAIN / 2;
        confidence = label ? spec->table[best] : PVC_CERTAIN - spec->table[best];
    } else {
        for (int32_t i = 1; i < spec->classes; i++)
            if ((bytes[i] ^ spec->sign) > best) best = bytes[i] ^ spec->sign, label = i;
        confidence = spec->table[best];
    }
    if (spec->kind == PVC_LOGITS) {
        uint32_t sum = 0;
        for (int32_t i = 0; i < spec->classes; i++)
            sum += spec->table[best - (bytes[i] ^ spec->sign)];
        confidence = (int32_t)((spec->table[0] * (uint32_t)PVC_CERTAIN + sum / 2) / sum);
    }
    result->label = label;
    result->confidence = confidence;
}

static void best_of_words(const pvc_decoding *spec, const uint32_t *words, pvc_class *result) {
    int32_t label = 0;
    for (int32_t i = 1; i < spec->classes; i++)
        if (words[i] > words[label]) label = i;
    result->label = label;
    result->confidence = (int32_t)(words[label] >> 16);
}

void pvc_classify(const pvc_decoding *spec, const void *output, pvc_class *result) {
    if (spec->kind == PVC_WORDS) best_of_words(spec, (const uint32_t *)output, result);
    else best_of_bytes(spec, (const uint8_t *)output, result);
    result->vote = result->confidence >= spec->threshold ? result->label : PVC_UNKNOWN;
}

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    pvc_classify_answer *answer = step->answer;
    answer->found.label = answer->found.vote = answer->smoothed = PVC_UNKNOWN;
    answer->found.confidence = 0;
    if (outputs) pvc_classify(app->decoding, outputs[0], &answer->found);
}

static void forget(const pvc_app *app, uint16_t *history) {
    pvc_smoother_start(history, app->labels, app->window);
}

static void smooth(const pvc_app *app, uint16_t *history, void *stored) {
    pvc_classify_answer *answer = stored;
    (void)app;
    answer->smoothed = pvc_smoother_vote(history, answer->found.vote);
}

static void steer(const pvc_app *app, const void *stored, pvc_steering *steering) {
    const pvc_classify_answer *answer = stored;
    if (app->commands && answer->smoothed != PVC_UNKNOWN)
        steering->command = app->commands[answer->smoothed];
    steering->confidence = (answer->found.confidence + PVC_CERTAIN / 200) / (PVC_CERTAIN / 100);
}

static int32_t vote_of(const pvc_step *step) {
    const pvc_classify_answer *answer = step->answer;
    return step->status == PVC_OK ? answer->found.vote : PVC_UNKNOWN;
}

static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_classify_answer *answer = step->answer;
    pvc_json_text(json, "label", pvc_label_text(app, answer->found.label));
    pvc_json_number(json, "confidence", answer->found.confidence, PVC_CERTAIN_PLACES);
    if (step->is_smoothed) pvc_json_text(json, "smoothed", pvc_label_text(app, answer->smoothed));
    if (json->brief) return;
    pvc_json_index(json, "index", answer->found.label);
    pvc_json_index(json, "smoothed_index", answer->smoothed);
    pvc_json_flag(json, "trusted", vote_of(step) != PVC_UNKNOWN);
}

static void draw(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_classify_answer *answer = step->answer;
    const int32_t vote = vote_of(step), acted_on = step->is_smoothed ? answer->smoothed : vote;
    const pvc_mark top = {PVC_MARK_TOP, pvc_label_text(app, acted_on), 0, acted_on == PVC_UNKNOWN, 0, 0, 0};
    const pvc_mark own = {PVC_MARK_BOTTOM, pvc_label_text(app, answer->found.label), 0,
                          vote == PVC_UNKNOWN, "%", answer->found.confidence / (PVC_CERTAIN / 100), 0};
    pvc_json_mark(json, &top);
    pvc_json_mark(json, &own);
}

void pvc_classify_task(pvc_task *task) {
    task->decode = decode;
    task->forget = forget;
    task->smooth = smooth;
    task->steer = steer;
    task->write = write_members;
    task->draw = draw;
    task->decodes_any_frame = 1;
}
