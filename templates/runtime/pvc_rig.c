/* A packet is its kind (1 byte), sequence (1), payload's length (2), the payload and a CRC-32,
 * low bytes first. On the wire it stands between two marks, which no UTF-8 text can hold.
 */
#include "pvc_rig.h"

enum { VERSION = 1 };
enum { MARK = 0xC0, ESCAPE = 0xC1, CTRL_C = 0x03, ESCAPED_BIT = 0x20 };
enum { HEAD = 4, TAIL = 4, CHUNK = PVC_RIG_PACKET_BYTES - HEAD - TAIL - 8 };
enum { HELLO = 1, WRITE, RUN, READ, CAPTURE, GOODBYE, REPLY_BIT = 0x80, REFUSED = 0xFF };
enum { NOT_GREETED = 1, BAD_REQUEST, NO_FRAME };
#define FRAME_REGION 0xFFFFFFFFu

static uint32_t word_at(const uint8_t *at) {
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static void put_bytes(pvc_rig *rig, const uint8_t *bytes, uint32_t count) {
    while (count--) rig->reply[rig->reply_bytes++] = *bytes++;
}

static void put_word(pvc_rig *rig, uint32_t word) {
    for (int shift = 0; shift < 32; shift += 8)
        rig->reply[rig->reply_bytes++] = (uint8_t)(word >> shift);
}

static int32_t finish(pvc_rig *rig) {
    rig->reply[2] = (uint8_t)(rig->reply_bytes - HEAD);
    rig->reply[3] = (uint8_t)((rig->reply_bytes - HEAD) >> 8);
    put_word(rig, pvc_crc32(0, rig->reply, rig->reply_bytes));
    return PVC_RIG_REPLY;
}

static int32_t refuse(pvc_rig *rig, uint32_t cause) {
    rig->reply[0] = REFUSED;
    put_word(rig, cause);
    return finish(rig);
}

static int32_t greet(pvc_rig *rig) {
    const pvc_model *model = &rig->model;
    rig->active = 1;
    put_word(rig, VERSION);
    put_word(rig, (uint32_t)rig->platform);
    put_word(rig, pvc_crc32(0, model->weights, model->weight_bytes));
    put_bytes(rig, (const uint8_t *)model->build_id, PVC_BUILD_ID_BYTES);
    return finish(rig);
}

static int fits(uint32_t offset, uint32_t count, uint32_t size) {
    return count <= CHUNK && offset <= size && count <= size - offset;
}

static int32_t write_input(pvc_rig *rig, const uint8_t *payload, uint32_t count) {
    uint32_t index = word_at(payload), offset = word_at(payload + 4), size;
    if (index >= (uint32_t)rig->model.inputs) return refuse(rig, BAD_REQUEST);
    uint8_t *input = rig->model.tensor(rig->model.blocks, (int32_t)index, &size);
    if (!fits(offset, count, size)) return refuse(rig, BAD_REQUEST);
    for (uint32_t i = 0; i < count; i++) input[offset + i] = payload[8 + i];
    return finish(rig);
}

static int32_t read_region(pvc_rig *rig, uint32_t index, uint32_t offset, uint32_t count) {
    const pvc_model *model = &rig->model;
    const uint8_t *region = 0;
    uint32_t size = 0;
    if (index == FRAME_REGION && rig->frame.pixels) {
        region = rig->frame.pixels;
        size = (uint32_t)(rig->frame.stride * rig->frame.height);
    } else if (index < (uint32_t)model->outputs) {
        region = model->tensor(model->blocks, model->inputs + (int32_t)index, &size);
    }
    if (!region || !fits(offset, count, size)) return refuse(rig, BAD_REQUEST);
    put_bytes(rig, region + offset, count);
    return finish(rig);
}

static int32_t answer(pvc_rig *rig, uint32_t length) {
    const uint8_t kind = rig->request[0], *payload = rig->request + HEAD;
    rig->reply[0] = kind | REPLY_BIT;
    rig->reply[1] = rig->request[1];
    rig->reply_bytes = HEAD;
    if (kind == HELLO) return greet(rig);
    if (!rig->active) return refuse(rig, NOT_GREETED); /* which tells the host of a reset */
    if (kind == WRITE && length >= 8) return write_input(rig, payload, length - 8);
    if (kind == READ && length == 12)
        return read_region(rig, word_at(payload), word_at(payload + 4), word_at(payload + 8));
    if (kind == RUN && (length == 0 || length == 4)) {
        if (length) pvc_test_pattern(&rig->model, word_at(payload));
        return PVC_RIG_RUN;
    }
    if (kind != CAPTURE && kind != GOODBYE) return refuse(rig, BAD_REQUEST);
    rig->frame.pixels = 0;
    if (kind == CAPTURE) return PVC_RIG_CAPTURE;
    rig->active = 0;
    return finish(rig);
}

/* What to do now that a mark has come, given what was to be done before it. */
static int32_t end_packet(pvc_rig *rig, int32_t action) {
    uint32_t bytes = rig->received;
    rig->received = 0;
    if (bytes < HEAD + TAIL || bytes > PVC_RIG_PACKET_BYTES) return action;
    uint32_t length = bytes - HEAD - TAIL, crc = word_at(rig->request + bytes - TAIL);
    if (length != word_at(rig->request) >> 16 || crc != pvc_crc32(0, rig->request, bytes - TAIL))
        return action;
    if (rig->request[0] & REPLY_BIT) return action; /* the echo of a terminal */
    if (rig->reply_bytes && crc == rig->answered_crc) return action ? action : PVC_RIG_REPLY;
    rig->answered_crc = crc;
    return answer(rig, length);
}

void pvc_rig_start(pvc_rig *rig, int32_t platform) {
    rig->platform = platform;
    rig->active = rig->escaped = 0;
    rig->received = rig->reply_bytes = rig->answered_crc = 0;
    rig->frame.pixels = 0;
}

int32_t pvc_rig_feed(pvc_rig *rig, const uint8_t *bytes, uint32_t count) {
    int32_t action = PVC_RIG_IDLE;
    for (; count--; rig->escaped = *bytes++ == ESCAPE) {
        if (*bytes == MARK) {
            action = end_packet(rig, action);
        } else if (*bytes != ESCAPE && rig->received <= PVC_RIG_PACKET_BYTES) {
            if (rig->received < PVC_RIG_PACKET_BYTES)
                rig->request[rig->received] = rig->escaped ? *bytes ^ ESCAPED_BIT : *bytes;
            rig->received++; /* stops one past the buffer, which marks the packet as too long */
        }
    }
    return action;
}

int32_t pvc_rig_active(const pvc_rig *rig) { return rig->active; }

void pvc_rig_ran(pvc_rig *rig, uint32_t microseconds, uint32_t free_ram, uint32_t free_stack) {
    put_word(rig, pvc_outputs_crc(&rig->model));
    put_word(rig, microseconds);
    put_word(rig, free_ram);
    put_word(rig, free_stack);
    finish(rig);
}

void pvc_rig_captured(pvc_rig *rig, const pvc_frame *frame) {
    if (!frame) {
        refuse(rig, NO_FRAME);
        return;
    }
    rig->frame.pixels = frame->pixels;
    put_word(rig, (uint32_t)frame->width);
    put_word(rig, (uint32_t)(rig->frame.height = frame->height));
    put_word(rig, (uint32_t)(rig->frame.stride = frame->stride));
    put_word(rig, (uint32_t)frame->format);
    put_word(rig, (uint32_t)frame->orientation.quarter_turns);
    put_word(rig, (uint32_t)frame->orientation.mirror);
    put_word(rig, (uint32_t)frame->orientation.flip);
    finish(rig);
}

uint32_t pvc_rig_reply(const pvc_rig *rig, uint8_t *wire) {
    uint32_t count = 0;
    wire[count++] = MARK;
    for (uint32_t i = 0; i < rig->reply_bytes; i++) {
        uint8_t byte = rig->reply[i];
        if (byte == MARK || byte == ESCAPE || byte == CTRL_C) {
            wire[count++] = ESCAPE;
            byte ^= ESCAPED_BIT;
        }
        wire[count++] = byte;
    }
    wire[count++] = MARK;
    return count;
}
