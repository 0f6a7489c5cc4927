/* Outputs that are handed on as they are. A serial line shows their first values. */
#ifndef PVC_RAW_H
#define PVC_RAW_H

#include "pvc_task.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_RAW_OUTPUTS 16
#define PVC_RAW_VALUES 16

/* By output. A real value is ((byte ^ sign) - zero) * digits / 10^places. */
typedef struct {
    int32_t outputs;
    int32_t values[PVC_RAW_OUTPUTS];
    int32_t sign[PVC_RAW_OUTPUTS], zero[PVC_RAW_OUTPUTS];
    int32_t digits[PVC_RAW_OUTPUTS], places[PVC_RAW_OUTPUTS];
} pvc_raw_decoding;

typedef struct {
    int32_t outputs;
    uint8_t bytes[PVC_RAW_OUTPUTS][PVC_RAW_VALUES];
} pvc_raw_answer;

void pvc_raw_task(pvc_task *task);

#ifdef __cplusplus
}
#endif
#endif
