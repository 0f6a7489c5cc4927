#include "pvc_detect.h"

enum { BRIEF_OBJECTS = 8 };

/* Without a frame, the model's input stands for it. */
static void place(const pvc_app *app, const pvc_frame *frame, pvc_box *box) {
    if (app->preprocessing && frame->width) {
        pvc_fine_box_to_frame(app->preprocessing, frame, box);
        return;
    }
    const int32_t right = (box->x + box->width + PVC_FINE / 2) / PVC_FINE;
    const int32_t bottom = (box->y + box->height + PVC_FINE / 2) / PVC_FINE;
    box->x = box->x > 0 ? (box->x + PVC_FINE / 2) / PVC_FINE : 0;
    box->y = box->y > 0 ? (box->y + PVC_FINE / 2) / PVC_FINE : 0;
    box->width = right - box->x, box->height = bottom - box->y;
}

static void decode(const pvc_app *app, const void *const outputs[], pvc_step *step) {
    const pvc_head *head = app->decoding;
    pvc_detect_answer *answer = step->answer;
    answer->most = head->most;
    answer->count = answer->tracked_count = answer->is_crowded = 0;
    if (outputs) pvc_find_boxes(head, outputs, answer);
    pvc_detection *found = pvc_boxes(answer), *kept = found;
    for (const pvc_detection *end = found + answer->count; found != end; found++) {
        kept->id = 0, kept->label = found->label, kept->confidence = found->confidence;
        kept->box.x = found->box.x, kept->box.width = found->box.width;
        kept->box.y = found->box.y, kept->box.height = found->box.height;
        place(app, &step->frame, &kept->box);
        if (kept->box.width > 0 && kept->box.height > 0) kept++;
        else answer->count--;
    }
}

static void forget(const pvc_app *app, uint16_t *history) {
    (void)app;
    pvc_tracker_start(history);
}

static void smooth(const pvc_app *app, uint16_t *history, void *answer) {
    pvc_tracker_follow(history, app->window, answer);
}

static void write_list(const pvc_app *app, pvc_json *json, const char *key, const pvc_detection *objects,
                       int32_t count) {
    if (json->brief && count > BRIEF_OBJECTS) count = BRIEF_OBJECTS;
    pvc_json_open(json, key, '[');
    for (const pvc_detection *object = objects; object != objects + count; object++) {
        pvc_json_open(json, 0, '{');
        if (object->id) pvc_json_number(json, "id", object->id, 0);
        pvc_json_text(json, "label", pvc_label_text(app, object->label));
        pvc_json_number(json, "confidence", object->confidence, PVC_CERTAIN_PLACES);
        pvc_json_frame_box(json, "box", &object->box);
        pvc_json_close(json, '}');
    }
    pvc_json_close(json, ']');
}

static void write_members(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_detect_answer *answer = step->answer;
    if (json->brief) pvc_json_number(json, "count", answer->count, 0);
    write_list(app, json, "boxes", pvc_boxes(answer), answer->count);
    if (step->is_smoothed) write_list(app, json, "tracked", pvc_tracked(answer), answer->tracked_count);
    if (answer->is_crowded || !json->brief) pvc_json_flag(json, "crowded", answer->is_crowded);
}

static int is_tracked(const pvc_detect_answer *answer, const pvc_detection *own) {
    for (const pvc_detection *other = pvc_tracked(answer); other != pvc_tracked(answer) + answer->tracked_count; other++)
        if (other->confidence == own->confidence && other->box.x == own->box.x && other->box.y == own->box.y)
            return 1;
    return 0;
}

/* A tracked object shows its number, and any other box its confidence. */
static void draw(const pvc_app *app, const pvc_step *step, pvc_json *json) {
    const pvc_detect_answer *answer = step->answer;
    for (int32_t i = answer->count - 1; i >= 0; i--) {
        const pvc_detection *own = &pvc_boxes(answer)[i];
        const pvc_mark mark = {PVC_MARK_OBJECT, pvc_label_text(app, own->label), &own->box, step->is_smoothed,
                               "%", own->confidence / (PVC_CERTAIN / 100), 0};
        if (!is_tracked(answer, own)) pvc_json_frame_mark(json, &mark);
    }
    for (int32_t i = 0; i < answer->tracked_count; i++) {
        const pvc_detection *object = &pvc_tracked(answer)[i];
        const pvc_mark mark = {PVC_MARK_OBJECT, pvc_label_text(app, object->label), &object->box, 0, "", object->id, 0};
        pvc_json_frame_mark(json, &mark);
    }
}

void pvc_detect_task(pvc_task *task) {
    task->decode = decode;
    task->forget = forget;
    task->smooth = smooth;
    task->write = write_members;
    task->draw = draw;
}
