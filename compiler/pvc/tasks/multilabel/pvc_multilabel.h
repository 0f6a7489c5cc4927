/* A yes or a no for each label, each with a vote of its own over time. */
#ifndef PVC_MULTILABEL_H
#define PVC_MULTILABEL_H

#include "pvc_classify.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One label. `vote` is the label if it is present, or else PVC_UNKNOWN. */
void pvc_classify_label(const pvc_decoding *spec, const void *output, int32_t label,
                        pvc_class *result);

/* There is one for each label. */
typedef struct {
    int32_t confidence;
    int32_t present;  /* in this frame */
    int32_t smoothed; /* in most of the last frames */
} pvc_multilabel_answer;

void pvc_multilabel_task(pvc_task *task);

#ifdef __cplusplus
}
#endif
#endif
