/* Named values in the units of training, and their median over time. */
#ifndef PVC_REGRESS_H
#define PVC_REGRESS_H

#include "pvc_task.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_NO_VALUE INT32_MIN

/* There is one for each label. A number is its digits / 10^`places`. */
typedef struct {
    int32_t own;      /* this frame's digits, or PVC_NO_VALUE */
    int32_t smoothed; /* the median of the last frames that had one, or PVC_NO_VALUE */
    int32_t places;
} pvc_regress_answer;

void pvc_regress_task(pvc_task *task);

#ifdef __cplusplus
}
#endif
#endif
