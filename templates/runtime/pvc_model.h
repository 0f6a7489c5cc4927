/* A model as the self-test and the rig see it, whatever its name. NAME_describe fills one in. */
#ifndef PVC_MODEL_H
#define PVC_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PVC_BUILD_ID_BYTES 16

typedef struct {
    const char *build_id;
    void *const *blocks;
    int32_t inputs, outputs;
    /* The inputs are tensors 0 to inputs - 1, and the outputs follow them. */
    uint8_t *(*tensor)(void *const blocks[], int32_t index, uint32_t *bytes);
    const uint8_t *weights;
    uint32_t weight_bytes;
    uint32_t weights_crc, self_test_crc; /* what the compiler found */
} pvc_model;

enum { PVC_SELF_TEST_PASSED, PVC_SELF_TEST_WRONG_WEIGHTS, PVC_SELF_TEST_WRONG_OUTPUTS };

/* The known-answer test is three steps: pvc_test_pattern(model, 0), a run, and the verdict. */
void pvc_test_pattern(const pvc_model *model, uint32_t seed);
int32_t pvc_self_test_verdict(const pvc_model *model);

/* Part of that pattern, for a first input that has no block and is read by rows. */
void pvc_test_bytes(uint8_t *to, uint32_t first, uint32_t count, uint32_t seed);

uint32_t pvc_outputs_crc(const pvc_model *model);

/* The CRC-32 of zlib. Start with 0. */
uint32_t pvc_crc32(uint32_t crc, const uint8_t *bytes, uint32_t count);

#ifdef __cplusplus
}
#endif
#endif
