#include "pvc_json.h"

static void put(pvc_json *json, char byte) {
    if (json->flush && json->length == json->capacity) {
        json->flush(json->text, json->length);
        json->length = 0;
    }
    if (json->length < json->capacity) json->text[json->length] = byte;
    json->length++;
}

static void put_all(pvc_json *json, const char *text) {
    while (*text) put(json, *text++);
}

static void put_escaped(pvc_json *json, const char *text) {
    for (; *text; text++) {
        const uint8_t byte = (uint8_t)*text;
        if (byte >= ' ' && byte != '"' && byte != '\\') {
            put(json, *text);
            continue;
        }
        put_all(json, "\\u00");
        put(json, "0123456789abcdef"[byte >> 4]);
        put(json, "0123456789abcdef"[byte & 15]);
    }
}

static void put_digits(pvc_json *json, uint32_t digits, int32_t places) {
    char reversed[10];
    int32_t count = 0;
    if (!digits && places < 0) places = 0;
    for (; digits; digits /= 10) reversed[count++] = (char)('0' + digits % 10);
    for (int32_t at = count > places ? count - 1 : places; at >= 0 || at >= places; at--) {
        put(json, at >= 0 && at < count ? reversed[at] : '0');
        if (at == places && at > 0) put(json, '.');
    }
}

static void put_number(pvc_json *json, int32_t digits, int32_t places) {
    if (digits < 0) put(json, '-');
    put_digits(json, digits < 0 ? 0u - (uint32_t)digits : (uint32_t)digits, places);
}

static void put_text(pvc_json *json, const char *text) {
    put(json, '"');
    put_escaped(json, text);
    put(json, '"');
}

static void begin(pvc_json *json, const char *key) {
    if (json->after_value) put(json, ',');
    json->after_value = 1;
    if (!key) return;
    put_text(json, key);
    put(json, ':');
}

void pvc_json_open(pvc_json *json, const char *key, char bracket) {
    begin(json, key);
    put(json, bracket);
    json->after_value = 0;
}

void pvc_json_close(pvc_json *json, char bracket) {
    put(json, bracket);
    json->after_value = 1;
}

void pvc_json_text(pvc_json *json, const char *key, const char *text) {
    begin(json, key);
    put_text(json, text);
}

void pvc_json_flag(pvc_json *json, const char *key, int32_t is_true) {
    begin(json, key);
    put_all(json, is_true ? "true" : "false");
}

void pvc_json_count(pvc_json *json, const char *key, uint32_t count) {
    begin(json, key);
    put_digits(json, count, 0);
}

void pvc_json_index(pvc_json *json, const char *key, int32_t index) {
    begin(json, key);
    if (index < 0) put_all(json, "null");
    else put_digits(json, (uint32_t)index, 0);
}

void pvc_json_number(pvc_json *json, const char *key, int32_t digits, int32_t places) {
    begin(json, key);
    put_number(json, digits, places);
}

void pvc_json_place(const pvc_json *json, const pvc_box *box, pvc_box *place) {
    place->x = box->x, place->y = box->y, place->width = box->width, place->height = box->height;
    if (json->in_frame && json->frame->width) pvc_box_to_frame(json->spec, json->frame, place);
}

void pvc_json_frame_box(pvc_json *json, const char *key, const pvc_box *box) {
    pvc_json_open(json, key, '[');
    pvc_json_number(json, 0, box->x, 0);
    pvc_json_number(json, 0, box->y, 0);
    pvc_json_number(json, 0, box->width, 0);
    pvc_json_number(json, 0, box->height, 0);
    pvc_json_close(json, ']');
}

void pvc_json_box(pvc_json *json, const char *key, const pvc_box *box) {
    pvc_box place;
    pvc_json_place(json, box, &place);
    pvc_json_frame_box(json, key, &place);
}

static void put_mark(pvc_json *json, const pvc_mark *mark, const pvc_box *place) {
    static const char kinds[][8] = {"top", "bottom", "object", "track", "area"};
    pvc_json_open(json, 0, '{');
    pvc_json_text(json, "kind", kinds[mark->kind]);
    if (mark->box) pvc_json_frame_box(json, "box", place);
    if (mark->kind == PVC_MARK_AREA) pvc_json_index(json, "index", mark->digits);
    if (mark->unsure) pvc_json_flag(json, "unsure", 1);
    if (mark->text) {
        begin(json, "text");
        put(json, '"');
        put_escaped(json, mark->text);
        if (mark->unit) {
            put(json, ' ');
            put_number(json, mark->digits, mark->places);
            put_escaped(json, mark->unit);
        }
        put(json, '"');
    }
    pvc_json_close(json, '}');
}

void pvc_json_mark(pvc_json *json, const pvc_mark *mark) {
    pvc_box place;
    if (mark->box) pvc_json_place(json, mark->box, &place);
    put_mark(json, mark, &place);
}

void pvc_json_frame_mark(pvc_json *json, const pvc_mark *mark) { put_mark(json, mark, mark->box); }
