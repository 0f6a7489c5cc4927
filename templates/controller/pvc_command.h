/* Steering commands from a camera to a servo controller, over a UART. Both ends use these two
 * files, which need nothing but <stdint.h>.
 *
 * A message is six bytes: 0xA5, the command, the confidence, the offset, and the CRC-16 of those
 * four (CCITT-FALSE, high byte first).
 */
#ifndef PVC_COMMAND_H
#define PVC_COMMAND_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_COMMAND_BYTES 6

/* A label may be given any other letter or digit in pvc.toml. */
enum { PVC_STOP = 'S', PVC_FORWARD = 'F', PVC_LEFT = 'L', PVC_RIGHT = 'R' };

typedef struct {
    uint8_t command;
    uint8_t confidence; /* 0 to 100 */
    int8_t offset;      /* of the track's centre: -100 is the picture's left edge, 100 its right */
} pvc_command;

/* The camera's side. `confidence` and `offset` are held to their ranges. */
void pvc_command_encode(uint8_t message[PVC_COMMAND_BYTES], int32_t command, int32_t confidence,
                        int32_t offset);

/* The controller's side. Its members are private. */
typedef struct {
    uint8_t recent[PVC_COMMAND_BYTES];
    uint32_t patience_ms;
    volatile uint32_t heard_ms, latest; /* single words, so that an interrupt may write them */
    uint32_t silent_since_ms;
    uint8_t silent;
} pvc_command_parser;

/* After `patience_ms` without a sound message, the command is PVC_STOP. Allow three frames. */
void pvc_command_start(pvc_command_parser *parser, uint32_t patience_ms);

/* Call this with each byte, from the UART's interrupt if you like. Gives 1 as a message ends. */
int pvc_command_feed(pvc_command_parser *parser, uint8_t byte, uint32_t now_ms);

/* What to do now. Call it from the control loop. The clock may wrap. */
pvc_command pvc_command_current(pvc_command_parser *parser, uint32_t now_ms);

#ifdef __cplusplus
}
#endif
#endif
