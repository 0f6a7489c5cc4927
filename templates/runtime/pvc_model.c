#include "pvc_model.h"

uint32_t pvc_crc32(uint32_t crc, const uint8_t *bytes, uint32_t count) {
    uint32_t table[16]; /* by nibble: quick to make, and small enough for any stack */
    for (uint32_t nibble = 0; nibble < 16; nibble++) {
        uint32_t entry = nibble;
        for (int bit = 0; bit < 4; bit++) entry = entry >> 1 ^ (entry & 1 ? 0xEDB88320u : 0);
        table[nibble] = entry;
    }
    crc = ~crc;
    while (count--) {
        crc ^= *bytes++;
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

void pvc_test_bytes(uint8_t *to, uint32_t first, uint32_t count, uint32_t seed) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t mixed = (first + i + (seed << 24)) * 0x9E3779B1u;
        to[i] = (uint8_t)((mixed ^ mixed >> 15) * 0x85EBCA77u >> 24);
    }
}

void pvc_test_pattern(const pvc_model *model, uint32_t seed) {
    for (int32_t index = 0; index < model->inputs; index++, seed++) {
        uint32_t bytes;
        uint8_t *input = model->tensor(model->blocks, index, &bytes);
        if (input) pvc_test_bytes(input, 0, bytes, seed);
    }
}

uint32_t pvc_outputs_crc(const pvc_model *model) {
    uint32_t crc = 0, bytes;
    for (int32_t index = 0; index < model->outputs; index++) {
        const uint8_t *output = model->tensor(model->blocks, model->inputs + index, &bytes);
        crc = pvc_crc32(crc, output, bytes);
    }
    return crc;
}

/* One input cannot show that every weight is right, so the weights have a checksum of their own. */
int32_t pvc_self_test_verdict(const pvc_model *model) {
    if (pvc_crc32(0, model->weights, model->weight_bytes) != model->weights_crc)
        return PVC_SELF_TEST_WRONG_WEIGHTS;
    return pvc_outputs_crc(model) == model->self_test_crc ? PVC_SELF_TEST_PASSED
                                                          : PVC_SELF_TEST_WRONG_OUTPUTS;
}
