#include "pvc_command.h"

enum { MARK = 0xA5, CHECKED_BYTES = 4 };

static uint32_t crc16(const uint8_t *message) {
    uint32_t crc = 0xFFFF;
    for (int i = 0; i < CHECKED_BYTES; i++) {
        crc ^= (uint32_t)message[i] << 8;
        for (int bit = 0; bit < 8; bit++) crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xFFFF;
    }
    return crc;
}

void pvc_command_encode(uint8_t message[PVC_COMMAND_BYTES], int32_t command, int32_t confidence,
                        int32_t offset) {
    message[0] = MARK;
    message[1] = (uint8_t)command;
    message[2] = (uint8_t)(confidence < 0 ? 0 : confidence > 100 ? 100 : confidence);
    message[3] = (uint8_t)(offset < -100 ? -100 : offset > 100 ? 100 : offset);
    uint32_t crc = crc16(message);
    message[4] = (uint8_t)(crc >> 8);
    message[5] = (uint8_t)crc;
}

void pvc_command_start(pvc_command_parser *parser, uint32_t patience_ms) {
    for (int i = 0; i < PVC_COMMAND_BYTES; i++) parser->recent[i] = 0;
    parser->patience_ms = patience_ms;
    parser->latest = PVC_STOP;
    parser->heard_ms = parser->silent_since_ms = 0;
    parser->silent = 0;
}

/* Every run of six bytes is tried, so a lost or a wrong byte costs only its own message. */
int pvc_command_feed(pvc_command_parser *parser, uint8_t byte, uint32_t now_ms) {
    uint8_t *recent = parser->recent;
    for (int i = 1; i < PVC_COMMAND_BYTES; i++) recent[i - 1] = recent[i];
    recent[PVC_COMMAND_BYTES - 1] = byte;
    if (recent[0] != MARK || crc16(recent) != ((uint32_t)recent[4] << 8 | recent[5])) return 0;
    parser->latest = recent[1] | (uint32_t)recent[2] << 8 | (uint32_t)recent[3] << 16;
    parser->heard_ms = now_ms;
    return 1;
}

pvc_command pvc_command_current(pvc_command_parser *parser, uint32_t now_ms) {
    uint32_t heard_ms = parser->heard_ms, latest = parser->latest;
    if (heard_ms != parser->silent_since_ms) parser->silent = 0;
    /* Signed, since a message may have come after the caller read its clock. Silence is then
     * remembered, or the old command would return when the clock wraps. */
    if ((int32_t)(now_ms - heard_ms) >= (int32_t)parser->patience_ms) {
        parser->silent = 1;
        parser->silent_since_ms = heard_ms;
    }
    if (parser->silent) latest = PVC_STOP;
    pvc_command current = {(uint8_t)latest, (uint8_t)(latest >> 8), (int8_t)(latest >> 16)};
    return current;
}
