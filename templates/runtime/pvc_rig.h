/* The board's side of `pvc hil`. It does no input or output itself, and calls nothing back:
 *
 *     action = pvc_rig_feed(&rig, bytes, count);
 *     if (action == PVC_RIG_RUN) { run the model; pvc_rig_ran(&rig, microseconds, ram, stack); }
 *     if (action == PVC_RIG_CAPTURE) { take a frame; pvc_rig_captured(&rig, &frame or NULL); }
 *     if (action != PVC_RIG_IDLE) send(wire, pvc_rig_reply(&rig, wire));
 *
 * While pvc_rig_active(), the host owns the model's blocks: stop the robot, and run nothing else.
 */
#ifndef PVC_RIG_H
#define PVC_RIG_H

#include <stdint.h>

#include "pvc_image.h"
#include "pvc_model.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_RIG_PACKET_BYTES 272
#define PVC_RIG_WIRE_BYTES (2 * PVC_RIG_PACKET_BYTES + 2)
#define PVC_RIG_NOT_KNOWN 0xFFFFFFFFu

enum { PVC_RIG_IDLE, PVC_RIG_REPLY, PVC_RIG_RUN, PVC_RIG_CAPTURE };
enum { PVC_RIG_BOARD, PVC_RIG_EMULATOR }; /* only a board's times are reported */

typedef struct {
    pvc_model model;
    pvc_frame frame;
    int32_t platform, active, escaped;
    uint32_t received, reply_bytes;
    uint32_t answered_crc; /* of the last request: its repeat gets the same reply, and no new run */
    uint8_t request[PVC_RIG_PACKET_BYTES], reply[PVC_RIG_PACKET_BYTES];
} pvc_rig;

/* Fill in `rig->model` with NAME_describe, before or after this. */
void pvc_rig_start(pvc_rig *rig, int32_t platform);
int32_t pvc_rig_feed(pvc_rig *rig, const uint8_t *bytes, uint32_t count);
int32_t pvc_rig_active(const pvc_rig *rig);

/* The last two are the fewest bytes that have been free, or PVC_RIG_NOT_KNOWN. */
void pvc_rig_ran(pvc_rig *rig, uint32_t microseconds, uint32_t free_ram, uint32_t free_stack);

/* The pixels must stay as they are until the next capture, or until the rig is no longer active. */
void pvc_rig_captured(pvc_rig *rig, const pvc_frame *frame);

/* Fills at most PVC_RIG_WIRE_BYTES, and gives their number. None of them is Ctrl-C. */
uint32_t pvc_rig_reply(const pvc_rig *rig, uint8_t *wire);

#ifdef __cplusplus
}
#endif
#endif
