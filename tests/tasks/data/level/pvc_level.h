#ifndef PVC_LEVEL_H
#define PVC_LEVEL_H

#include "pvc_task.h"

typedef struct {
    int32_t position;
} pvc_level_decoding;

typedef struct {
    int32_t level, mean;
} pvc_level_answer;

void pvc_level_task(pvc_task *task);

#endif
